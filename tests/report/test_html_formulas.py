import pytest
from hypothesis import given
from hypothesis import strategies as st

from coficot.report.html.formulas import LONGEST_FORMULA, Formula, split, split_answer


def drawn(pieces):
    return [piece.source for piece in pieces if isinstance(piece, Formula)]


@pytest.mark.parametrize(
    "source",
    [
        "$x$",
        "$7,$",
        r"\(20% \times 50\)",
        r"$\text{user\_name} + \log_2 x_{ab}$",
        "$2x^2 - akc$",
        r"$\$15$",
        "$ (1+2)(-4) $",
        r"\(a < b\)",
        "$$\n1 + 1\n$$",
        r"\[\begin{split}a &= b \\ &= c\end{split}\]",
        r"\begin{align*}a &= \mbox{one}\end{align*}",
        r"\boxed{\frac{1}{\{2\}}}",
    ],
)
def test_tex_is_found_between_prices(source):
    assert drawn(split(f"It costs $5, so {source} and $6.")) == [source]


@pytest.mark.parametrize(
    "text",
    [
        "She pays $5 and he pays $10.",
        "From $5-$10, or $2+$3=$<<2+3=5>>5, which is 5$.",
        "It is 5$ here and 6$ there.",
        "Шляпа стоит 90 $, а шарф — 20 $. Сколько всего?",
        "A pen costs 5$, and a book costs 10$",
        "R$ 50 - R$ 20, US$5+US$x, 90 $ + 10 $ = 100 $ and 5$-10$",
        "$ 50 - $ 20",
        "السعر 5$ والكتاب 10$ فقط",
        "它是$5，书是$十",
        r"\boxed{оплата_карты} \(الجواب هو\) \[see the notes\] $$ or even $$",
        r"Escaped: \$x\$.",
        "```\necho $a$b\n```",
        "=SUM($A$1:$B$2) or =SUM($A1:$B2), =$A1*$B1 and =SUM($A:$A)",
        "cp $HOME/$USER ${a}_${b}, then $first$last, or $user_name = $other",
        "Write `$x$` for it.",
        r"\(20% of 50 = 10\) and \(user_name\)",
        r"$\unknown{x}$ and \(\frac{1\)",
        r"\[ never closed",
        "$" + "x" * LONGEST_FORMULA + "$",
        r"$\def\a#1{#1#1}\a x$ $\newcommand{\b}{y}\b$",
    ],
)
def test_prices_code_and_unreadable_tex_stay_text(text):
    assert list(split(text)) == [text]


def test_a_percent_sign_starts_no_comment():
    (formula,) = split(r"\(20% \times 50\)")
    assert "%" in formula.mathml and "50" in formula.mathml


@pytest.mark.parametrize(
    "answer", [r"\frac{1}{2}", "x^2y", "4210_{5}", r"\log_2 x", r"5\text{ square feet}", r"\{a_1\}"]
)
def test_an_answer_needs_no_delimiters(answer):
    assert drawn(split_answer(answer)) == [answer]


@pytest.mark.parametrize(
    "answer",
    [
        "P_1",
        "оплата_карты",
        "^_^",
        "=SUM($A$1:$A$10)",
        "New York",
        "user_name",
        "id_2",
        '{"a_b": 1}',
        "{a_1}",
        "2^10",
        "e^(x+1)",
        "area is x^2",
    ],
)
def test_an_answer_that_tex_would_garble_stays_text(answer):
    assert list(split_answer(answer)) == [answer]


PARTS = ["$", "$$", r"\(", r"\)", r"\[", r"\]", r"\boxed{", "}", "```", "x", "5 ", "\\", "\ud800"]


@given(st.lists(st.sampled_from(PARTS), max_size=20).map("".join))
def test_no_character_is_lost(text):
    assert "".join(getattr(piece, "source", piece) for piece in split(text)) == text
