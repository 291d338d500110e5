import pytest
from hypothesis import given
from hypothesis import strategies as st

from coficot.method import steps
from coficot.records import Token


@pytest.mark.parametrize(
    "pieces",
    [
        ["Let us see.\nStep 1: Add.\n\nIt is 4.\n", "Step 2: Halve.\nThe answer is 2."],
        ["**Step 1:** Add.\r\n", "### STEP 2\r\nHalve."],
        [f"Step {n}: On.\n" for n in range(1, 22)],
        ["Step 1: Do these:\n1. Add.\n2. Halve.\n", "Step 2: Done."],
        ["1. Add 2.5 and 1.5.\n", "2) Halve."],
        ["First add.\nThat is 4.\n\n", "Then halve:\n\n4 / 2 = 2\n\n", "So 2."],
        ["Add.\n", "Halve.\n", "So 2."],
        ["Mrs. Ng has 2.5 kg. ", "Dr. Li doubles it. ", "That is 5."],
        ["Add.\n\n", "We get\n$$\na = 1\n\nb = 2\n$$ in all.\n\n", "So 3."],
        ["Add.\n", "\\begin{align}\na &= 1 \\\\\nb &= 2\n\\end{align}\n", "So 3."],
        ["Step 1: Run it.\n```\nstep 2\n```\n", "Step 2: Read it."],
        ["It costs $$5.\n", "Double it.\n", "So 10."],
        ['"Step 1: Add. It is 4.", ', '"Step 2: Halve. It is 2.", "The answer is 2."'],
        ["Let us see. Step 1: Add. It is 4. ", "Step 2: Halve, as in Step 1: that is 2."],
        ["Step 1: Add. Step 2: comes next.\n", "Step 2: Halve."],
        ["42"],
        [],
    ],
)
def test_where_a_chain_is_cut(pieces):
    assert steps.split("".join(pieces)) == pieces


def test_a_chain_in_a_loop_has_a_bounded_number_of_steps():
    pieces = steps.split("Again.\n" * 5000)
    assert (len(pieces), pieces[-1].count("Again")) == (64, 5000 - 63)


FRAGMENTS = [
    "Step 1:",
    "step 12",
    "1. ",
    "2) ",
    "\n",
    "\r\n",
    " ",
    "$$",
    "\\[",
    "\\]",
    "```",
    "A. B",
]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=40).map("".join))
def test_the_steps_always_join_into_the_text(text):
    pieces = steps.split(text)
    assert "".join(pieces) == text
    assert all(pieces)


def test_each_step_summarises_its_own_tokens():
    tokens = [Token(2, -1.0, (1.0,)), Token(4, -2.0, (3.0,)), Token(7, -6.0, (5.0,))]
    first, second = steps.to_steps(["abc\n", "def"], tokens)
    assert (first.tokens, first.logprob, first.probe) == (2, -1.5, (2.0,))
    assert (second.tokens, second.logprob, second.probe) == (1, -6.0, (5.0,))
    assert steps.mean_logprob([first, second]) == -3.0


def test_a_quotation_mark_does_not_hide_a_label():
    pieces = ['"Step 1: Add them.\n', 'Step 2: Halve it.\nThe answer is 14."']
    assert steps.split("".join(pieces)) == pieces
