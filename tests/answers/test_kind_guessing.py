import pytest

from coficot.answers import infer_kind

QUESTIONS = {
    "number": [
        "A pen costs $2 and a pad costs $3. What do 4 of each cost?",
        "How many ways can the letters of APPLE be arranged?",
        "Plan A costs 5. Plan B costs 7. How much more is plan B?",
        "A well-made T-shirt costs $5, a tie $7. What is the total?",
        "On their first date they spent 30 of 50 euros. What is left?",
        "Ann is in class A. Bo is in class B. How many are there?",
        "What is 17 * 23?",
    ],
    "math": [
        r"Simplify $\frac{6}{8}$.",
        "Solve 2x + 3 = 7.",
        "What is the derivative of sin x?",
        "Let $n$ be the least odd prime. How many divisors has it?",
        "Let y = x^2. (a) Find its root. (b) Find its slope.",
    ],
    "choice": [
        "What is the date in MM/DD/YYYY?\n(A) 05/01/2021\n(B) 05/02/2021",
        "What is $x^2$?\nA. 1\nB. 4\nC. 9",
        "Pick one: a) red b) green c) blue",
    ],
    "date": [
        "Yesterday was April 30, 2021. What is the date today in MM/DD/YYYY?",
        "On what date did the war end?",
    ],
    "text": ["What is the capital of France?", "Is 91 prime?", "Who won the cup in 1998?", ""],
}


@pytest.mark.parametrize(
    ("kind", "question"), [(kind, one) for kind, some in QUESTIONS.items() for one in some]
)
def test_the_kind_is_inferred(kind, question):
    assert infer_kind(question) == kind
