"""Each group spells one answer in several ways, and no two groups are the same answer."""

from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coficot.answers import AnswerReader, number

NUMBERS = [
    ["18", "18.0", "+18", "018", "$18", r"\$18.00", "18 dollars", "eighteen", "１８", "18."],
    ["-4", "−4", "- 4", "-$4", "$-4", "negative four", r"-\frac{8}{2}", "-€4"],
    ["1250000", "1,250,000", "1.25 million", "1 250 000", "12,50,000", r"1{,}250{,}000", "1.25e6"],
    ["1250", r"1.25 \times 10^3", "1.25 × 10³", r"1\,250", "one thousand two hundred and fifty"],
    ["3/4", ".75", r"\frac34", r"\dfrac{3}{4}", "¾", "6 / 8", "three fourths", "3/4 of a cup"],
    ["3.5", "3 1/2", "3½", r"3\frac{1}{2}", "7/2", "x = 3.5"],
    ["1/3", r"0.\overline{3}"],
    ["0.33"],
    ["1024", "2^10", "2**10", "2^{10}", "1000 + 24 = 1024", "32 x 32"],
    ["12345678901234567890"],
    ["12345678901234567891"],
    ["2", "2:00", "2nd"],
    ["2:00 pm", "2 p.m.", "14:00"],
    ["2:30"],
    ["2:30 am", "02:30", "2:30 in the morning"],
    ["2:30 PM", "14:30", "2.30pm"],
    ["noon", "12 pm"],
    ["18%", "18 percent"],
    ["3.5kg", "3.5 kilograms", "3 kg 500 g"],
    ["3.5 m", "3.5 metres"],
    ["3.5 km/h", "3.5 kph", "3.5 kilometers per hour"],
    ["-4°C", "-4 degrees Celsius"],
    ["-4°F"],
    ["Paris", "paris.", "**Paris**"],
    ["05/01/2021", "May 1, 2021"],
    [r"2\sqrt{3}", "sqrt(12)", "2√3 cm"],
]
MATHEMATICS = [
    ["5", "x = 5", r"5\text{ cats}", r"5^{\circ}", "2+3=5", r"\sqrt{25}"],
    [r"5\text{ m}", "5 meters"],
    [r"5 \mbox{ cm}^2", r"5 \text{ cm}^{2}", "5 square centimeters"],
    ["5m", "m \\cdot 5"],
    ["-5", r"5i^2"],
    ["3", r"\log_2 8", r"\sqrt[3]{27}", r"\binom{3}{1}", r"\frac{3!}{2}", "3_{10}"],
    ["1", r"\sin^2 x + \cos^2 x", r"(\sqrt2+1)(\sqrt2-1)", r"2\sin 30^\circ", r"\ln e"],
    ["0", r"\sqrt2\sqrt3-\sqrt6", r"\sqrt{3+2\sqrt2}-1-\sqrt2", "(x+1)^2-x^2-2x-1"],
    [r"\frac{\sqrt2}{2}", r"\frac{1}{\sqrt{2}}", r"0.5\sqrt2", r"\frac{\sqrt2}{2} \approx 0.71"],
    ["0.7071067811865476"],
    [r"\frac{\pi}{10}", r"0.1\pi", "π/10", "pi/10", r"\frac{\pi}{10} \text{ radians}"],
    [r"\pi \cdot 2^{-300}"],
    [r"\pi \cdot 2^{-301}"],
    ["2^{20000}", "4^{10000}"],
    ["2^{20000}+1"],
    ["6+9i", "9i + 6", "3(2+3i)"],
    ["6-9i"],
    ["x", r"\frac{2x}{2}"],
    ["|x|", r"\sqrt{x^2}"],
    ["R-r"],
    ["r-R"],
    [r"\gamma+1", r"1+\gamma"],
    ["dx+1", "1+xd"],
    ["I+1"],
    ["i+1"],
    ["e_1+I_1", "I_1+e_1"],
    ["e_2+I_1"],
    ["2^T", "2^{T}", r"2 \cdot 2^{T-1}"],
    ["-2", r"\sqrt[3]{-8}"],
    [r"\frac\pi2", r"\theta = \pi/2"],
    [r"2\frac{1}{2}\pi", r"2.5\pi"],
    ["45000", "20,000(1+0.5)^2"],
    ["(1,000, 2)", "(1000,2)"],
    ["ab", r"a \cdot b"],
    ["x+1", r"\frac{x^2-1}{x-1}", "f(x) = 1 + x"],
    ["y+1"],
    [r"\cot x", r"\csc x \cdot \cos x"],
    ["y = 2x + 3", "2x - y + 3 = 0", "3+2x", "2y = 4x + 6"],
    ["x^2+y^2=1", "2 - 2x^2 = 2y^2"],
    ["x^2+y^2<1", "1 > y^2+x^2"],
    ["x^2+y^2>1"],
    [
        "(1,2)",
        r"\left( 1, \frac42 \right)",
        "1<x<2",
        "y=2, x=1",
        r"\begin{pmatrix}1\\2\end{pmatrix}",
    ],
    ["(2,1)", "x = 2, y = 1", "(x, y) = (2, 1)", r"\langle 2, 1 \rangle"],
    ["(12,102)", "(12, 102)"],
    ["12,102", "12102"],
    ["(3,4]", r"3 < \lambda \le 4", r"x \in (3, 4]", r"4 \geq x > 3"],
    [r"[2,\infty)", r"x \ge 2", "[2, ∞)", r"[2,+\infty)"],
    [r"(-\infty,2)\cup(3,\infty)", r"(3,\infty) \cup (-\infty,2)", r"x<2 \text{ or } x>3"],
    ["1,-2", "-2, 1", r"\{1,-2\}", r"x = 1 \text{ or } x = -2", "1 and -2", "x_1=1, x_2=-2"],
    [r"\pm 2", "2, -2", "x = ±2"],
    [r"\{1\pm\sqrt{5},-2\}", r"-2, 1-\sqrt5, 1+\sqrt5"],
    ["(1,2), (3,4)", r"\{(3,4),(1,2)\}"],
    [r"\emptyset", r"\{\}"],
    [r"\begin{pmatrix}1&2\\3&4\end{pmatrix}", r"\frac12\begin{bmatrix}2 & 4 \\ 6 & 8\end{bmatrix}"],
    [r"\begin{pmatrix}1&3\\2&4\end{pmatrix}"],
    ["52_8", "52_{8}", "52₈", "52 base 8"],
    ["52"],
    ["3:4", "3 : 4"],
    [r"\text{(C)}", "C", r"\textbf{(C)}"],
    [r"\text{no solution}", "No solution."],
    [r"\infty", "infinity"],
]
DATES = [
    ["05/01/2021", "5/1/21", "2021-05-01", "Saturday, May 1st, 2021", "the 1st of May 2021"],
    ["01/05/2021", "Jan. 5, 2021", "5-Jan-2021", r"\text{January 5, 2021}", "2021年1月5日"],
    ["12/25/1999", "25/12/1999", "25.12.1999", "12/25/99"],
    ["02/30/2021", "February 30, 2021"],
    ["Tuesday", "tuesday."],
]
TEXTS = [
    ["The Nile", "nile", '"Nile."', "**NILE**", r"\text{Nile}"],
    ["C"],
    ["C++"],
    ["C#"],
    ["7", "seven", "7.0"],
    ["-7"],
    ["7 Samurai"],
    ["Straße", "STRASSE"],
    ["café", "cafe\u0301"],
    ["A"],
]


@pytest.mark.parametrize(
    ("kind", "groups"),
    [("number", NUMBERS), ("math", MATHEMATICS), ("date", DATES), ("text", TEXTS)],
    ids=["number", "math", "date", "text"],
)
async def test_equal_answers_and_only_those_share_a_key(kind, groups):
    reader = AnswerReader(kind)
    keys = [{answer: await reader.key(answer) for answer in group} for group in groups]
    assert [group for group in keys if len(set(group.values())) > 1] == []
    firsts = [next(iter(group.values())) for group in keys]
    assert [key for key in firsts if key is None or firsts.count(key) > 1] == []


@given(st.fractions(max_denominator=10**6), st.integers(1, 99))
def test_a_fraction_is_keyed_by_its_exact_value(value, factor):
    top, bottom = value.numerator * factor, value.denominator * factor
    for spelling in (f"{top}/{bottom}", f"{top:,} / {bottom:,}", rf"\frac{{{top}}}{{{bottom}}}"):
        assert Fraction(number.key(spelling)) == value


@pytest.mark.parametrize("kind", ["number", "math", "choice", "date", "text"])
@pytest.mark.parametrize("answer", ["", "  ", "**", "$$", "."])
async def test_nothing_has_no_key(kind, answer):
    assert await AnswerReader(kind).key(answer) is None


async def test_the_question_settles_the_order_of_day_and_month():
    assert await AnswerReader("date", "When? Use DD/MM/YYYY.").key("01/05/2021") == "2021-05-01"


async def test_the_base_asked_for_goes_without_saying():
    reader = AnswerReader("math", "Convert $101010_2$ to base eight.")
    assert await reader.key("52_8") == await reader.key("52") != await reader.key("52_7")
