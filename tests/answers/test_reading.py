import pytest
from hypothesis import given
from hypothesis import strategies as st

from coficot.answers import AnswerReader, json_key, visible
from coficot.errors import InputError
from coficot.records import Answer

KINDS = ["number", "math", "choice", "date", "text"]
QUESTIONS = {
    "number": "She works 7 days in a 400-meter field. How much does she earn?",
    "text": "What is the capital of France?",
    "math": "If $x+y=9$, what is $xy$?",
    "choice": "Which?\n(A) 1/2\n(B) carbon dioxide\n(C) A red giant\n(D) 12\n(E) both (A) and (B)",
}
READINGS = {
    "number": [
        ("Step 1: 9 * 2 = 18\nStep 2: The answer is 18.", "18"),
        ("The answer is 17. No, the answer is 18.\nCheck: 18 / 2 = 9.", "18"),
        ("The answer is 18. If the answer is 20, she overpaid.", "18"),
        ("The answer is 18. So the answer is correct.", "18"),
        ("The answer is 18, not 20.", "18"),
        ("The answer is not 20. She has 18.", "18"),
        ("The answer is 18 a day.", "18"),
        ("The answer is approximately $18.50.", "18.5"),
        ("The answer is 0.5 (1/2).", "0.5"),
        ("The answer is 1/2 or 50%.", "0.5"),
        ("The answer is 3 or 4.", "3, 4"),
        ("The answer is 9 * 2 = 18 dollars.", "18"),
        ("The answer is 3 hours + 2 hours = 5 hours.", "5 hours"),
        ("The answer is twenty-five.", "25"),
        ("The answer is 2.5 million people.", "2500000"),
        ("The answer is Rs. 30,000.", "30000"),
        ("The answer is that she makes $1260 if she works 7 days.", "1260"),
        ("The answer is 12 for 3 of them, 4 each.", "12"),
        ("The final answer is:\n\n$$\n18\n$$\nTook 3 steps.", "18"),
        ("### Final Answer\n\n**18** eggs, in 2 boxes", "18"),
        ("**Answer**: 18\r\n\r\nThat took 3 steps.", "18"),
        ("#### 1. Add\n4 + 5 = 9\n#### 2. Double\nShe has 18 eggs.", "18"),
        ("#### 18\nThat took 3 steps.", "18"),
        ("A: 4 apples\nB: 5 apples\nTogether they have 9.", "9"),
        ("<answer>18</answer> in 3 steps", "18"),
        ('{"steps": 3, "answer": 18, "confidence": 0.9}', "18"),
        ('{"answer": "18", "confidence": 0.9}', "18"),
        ("\\boxed{17}\nWait, I slipped. The answer is 18.", "18"),
        ("\\boxed{18}. The answer is the sum of 2 terms.", "18"),
        ("She runs the 400-meter race in 44 seconds.\nStep 3: Done.", "44 s"),
        ("She pays 9 * 2 = <<9*2=18>>18 for 7 days (with 5 off).", "18"),
        ("So 20-2 = 18", "18"),
        ("It falls to -4.", "-4"),
        ("答案是18。", "18"),
        ("18", "18"),
        ("So the unknown weight is 18 kilos.", "18 kg"),
        ("It depends on the day, but the total is 18 eggs.", "18"),
        ("The answer is 18!", "18"),
        ("The answer is $18k.", "18000"),
        ("The answer is 18. Note that the answer is in dollars.", "18"),
        ("Answer:\nStep 1: 16 - 3 = 13\nStep 2: 13 * 2 = 26", "26"),
        ("A: She has 3 eggs. She buys 4. So she has 12.", "12"),
        ("The total is 18 dollars, which is 3 more than before.", "18"),
        ("So 18 is the answer for 2 days.", "18"),
        ("The answer is Alice, who has 5.", "Alice"),
        ("The answer is yes, since 5 > 3.", "yes"),
        ("No, 91 is 7 times 13.", "no"),
        ("Tuesday", "Tuesday"),
        ("The answer is $2\\sqrt{3}$ metres.", "\\sqrt{12}"),
        ("The answer is 2x - 8.", "2(x-4)"),
        ("The answer is May 1, 2021.", "05/01/2021"),
        ("I'm sorry, I cannot help with that.", None),
        ("With 3 boxes left, the answer is unknown.", None),
        ("Step 1: Think.\nStep 2: Think it over once more, at length.", None),
        ("<think>The answer is 5.", None),
        ("", None),
    ],
    "math": [
        ("So \\boxed{\\frac{1}{\\sqrt{2}}}. The answer is about 0.71.", "\\frac{\\sqrt2}{2}"),
        ("The roots are $\\boxed{1}$ and $\\boxed{-2}$.", "-2, 1"),
        ("\\boxed{\\{1, 2\\}}", "2, 1"),
        ("$\\boxed 7$ and then $\\boxed{}$", "7"),
        ("The final answer is $x^2 - 1$. I hope it is correct.", "(x-1)(x+1)"),
        ("The answer is \\( \\left(3, \\frac{\\pi}{2}\\right) \\).", "(3,\\pi/2)"),
        ("The answer is x = 1 or x = -2.", "1,-2"),
        ("The answer is $xy = 20$.", "20"),
        ("The answer is $x^2 + y^2 = 20$.", "y^2 = 20 - x^2"),
        ("The answer is the gap between $2^5$ and $5^2$ is 7.", "7"),
        ("The answer is 5!.", "120"),
        ("The answer is $x$.", "x"),
        ("The answer is east.", "\\text{East}"),
        ("The answer is found by adding all the terms. That gives $3\\pi$ in all.", "3\\pi"),
        ("Hence\n\\[\nA = 4 \\cdot 3\\pi = 12\\pi\n\\]", "12\\pi"),
        ("x^2 + 1", "1 + x^2"),
        (r"The answer is \boxed{xy = 20}.", "20"),
        (r"The answer is \boxed{x + y = 9}.", "y = 9 - x"),
    ],
    "choice": [
        ("B", "B"),
        ("(b)", "B"),
        ("b.", "B"),
        ("**B. carbon dioxide**\n\nPlants take it in.", "B"),
        ("Carbon dioxide.", "B"),
        ("The answer is option D", "D"),
        ("The answer is D because (A) is too small.", "D"),
        ("The answer is A red giant.", "C"),
        ("The answer is a gas, carbon dioxide.", "B"),
        ("The answer is A.", "A"),
        ("The answer is B. A star it is not.", "B"),
        ("The answer is 0.5.", "A"),
        ("The answer is none of the above equations has a slope of 3.", None),
        ("The answer is none of the above has a slope of 12.", None),
        ("The answer is none of these, so (D).", "D"),
        ("The answer is that it cannot be determined from the 12 rows.", None),
        ("None of the options gives 12.", None),
        ("\\boxed{12 \\text{ cm}}", "D"),
        ("\\boxed{\\textbf{(D) } 12}", "D"),
        ("The answer is both (A) and (B).", "E"),
        ("The answer is A and C.", "C, A"),
        ("The answer is 11. The closest option is D) 12.", "D"),
        ("(A) is too small.\n(B) is correct.\n(C) is a star.\n(D) is wrong.", "B"),
        ("I think C is the best answer.", "C"),
        ("It must be (C), not (A).", "C"),
        ("So there are 3 * 4 = 12 of them.", "D"),
        ("The answer is 11.", "11"),
        ("A careful look settles nothing.", None),
        ("(A) is small.\n(B) is a gas.", None),
    ],
    "date": [
        ("Explain: Today is 04/30/2021.\nA: 05/01/2021", "May 1, 2021"),
        ("The answer is 05/01/2021, a day after 04/30/2021.", "May 1, 2021"),
        ("The answer is Sept. 9th, 2021.", "09/09/2021"),
        ("A day after April 30, 2021 is May 1, 2021 (not 04/31/2021).", "05/01/2021"),
        ("The answer is Tuesday.", "Tuesday"),
        ("A: Today is 05/01/2021 in MM/DD/YYYY.", "05/01/2021"),
        ("The answer is 1969.", "1969"),
        ("The answer is 08/07/YYYY.", None),
        ("The answer is 08/07/20XX.", None),
        ("So the date is 08/XX/2021.", None),
        ("The answer is 08/07/2021, of the form 08/07/YYYY.", "08/07/2021"),
        ("Today was 04/30/2021.\nA: Cannot be determined.", None),
    ],
    "text": [
        ("Step 1: Recall.\nThe answer is St. Louis. It lies on a river.", "St. Louis"),
        ("The answer is J. K. Rowling, who wrote it.", "J. K. Rowling"),
        ('The answer is "Paris" (the capital).', "Paris"),
        ("The answer is **Paris**, of course.", "Paris"),
        ("The answer is incorrect.", "incorrect"),
        ("The answer is unknown.", "unknown"),
        ("\\boxed{\\text{Paris}}", "Paris"),
        ("The capital of France is Paris.", "Paris"),
        ("Love is blind", "love is blind"),
        ("positive", "Positive"),
        ("Sentiment: positive", "positive"),
        ("Positive\n\nThe reviewer praises the cast and the plot.", "positive"),
        ("Yes, every square is a rectangle.", "yes"),
        ("France has many cities.\nBut its capital is **Paris**.", "Paris"),
        ("Rain falls on the roof all night.\nThe gutters sing until the dawn.", None),
    ],
}


@pytest.mark.parametrize(
    ("kind", "text", "gold"), [(kind, *case) for kind, cases in READINGS.items() for case in cases]
)
async def test_reading(kind, text, gold):
    reader = AnswerReader(kind, QUESTIONS.get(kind, ""))
    answer = await reader.read(text)
    assert (answer and answer.key) == (gold and await reader.key(gold)), answer


async def test_the_answer_keeps_the_models_spelling():
    assert await AnswerReader("math").read(r"\boxed{\dfrac24}") == Answer(r"\dfrac24", "1/2")


@pytest.mark.parametrize(
    ("kind", "text", "key"),
    [
        ("number", "Step 2: 9 * 2 = 18.\n", None),
        ("number", "The answer is 1", None),
        ("number", "The answer is", None),
        ("number", "The answer is 18.", "18"),
        ("number", "The answer is 18\n", "18"),
        ("number", "The answer is **18**", "18"),
        ("number", "The answer is 18. Let me check that 9 *", None),
        ("number", "The answer is 18. She sells 9 eggs at", "18"),
        ("number", "Perhaps the answer is 18. She sells 9 eggs at", None),
        ("number", "Ответ: 18. Хотя нет, надо", None),
        ("number", "analysisThe answer is 18.", None),
        ("number", "The answer is 18.\n\nQuestion: Why not take 3 or", "18"),
        ("number", "To get the answer: first add 3 and 4.\n", None),
        ("number", "The answer is the sum of the 2 prices.\n", None),
        ("math", r"\boxed{\frac{1}{2}", None),
        ("math", r"\boxed{\frac{1}{2}}", "1/2"),
        ("choice", "(B) looks right.", None),
        ("choice", "The answer is (B)", "B"),
        ("date", "Today is 05/01/2021.\n", None),
        ("text", "Paris", None),
    ],
)
async def test_an_unfinished_text_needs_a_complete_statement(kind, text, key):
    answer = await AnswerReader(kind).read(text, finished=False)
    assert (answer and answer.key) == key


@pytest.mark.parametrize(
    "options",
    [
        "\nA. red\nB. green\nC. blue\n\nAnswer with a letter.",
        "\r\n  a) red\r\n  b) green\r\n  c) blue",
        " (A) red, (B) green or (C) blue?",
        " A) red B) green C) blue",
        "\n- **A:** red\n- **B:** green",
        "\nA. old\nB. example\nAnswer: A\n\nWhich?\n[A] red\n[B] green",
    ],
)
async def test_options_as_people_type_them(options):
    assert await AnswerReader("choice", "Which?" + options).key("Green") == "B"


async def test_options_that_look_like_labels_or_like_each_other():
    reader = AnswerReader("choice", "Which?\n(A) B\n(B) ~B\n(C) Invalid. Try p\n(D) Invalid. Try q")
    for said, label in {"B": "B", "~B": "B", "Invalid. Try q": "D"}.items():
        assert (await reader.read(f"The answer is {said}.")).key == label


async def test_none_of_the_above_is_an_answer_where_it_is_an_option():
    reader = AnswerReader("choice", "Which?\n(A) 1\n(B) 12\n(C) None of the above")
    assert (await reader.read("The answer is none of the above.")).key == "C"


async def test_numbered_options():
    reader = AnswerReader("choice", "Which?\n1. red\n2. green")
    assert (await reader.read("The answer is green.")).key == await reader.key("(2)") == "2"


async def test_a_pattern_replaces_the_search():
    reader = AnswerReader("number", extract=r"(Result|Total) -> (?P<answer>\S+)")
    assert await reader.read("Result -> 1\nTotal -> 2.0\nThe answer is 3.") == Answer("2.0", "2")
    assert await reader.read("<think>Result -> 1</think>The answer is 3.") is None
    assert await reader.read("Result -> 1", finished=False) is None
    assert await reader.read("Result -> 1\n", finished=False) == Answer("1", "1")


async def test_a_callable_replaces_the_search():
    reader = AnswerReader("number", extract=lambda text: text.split()[0])
    assert await reader.read("<think>1</think> 2.0 3") == Answer("2.0", "2")
    assert await reader.read("2", finished=False) is None


async def test_a_callable_may_bring_its_own_key():
    answer = await AnswerReader("text", extract=json_key).read('{"b": "X", "a": 1.0}')
    assert answer.key == '{"a":1,"b":"X"}'


async def test_bad_settings_are_named():
    with pytest.raises(InputError, match="no kind of answer"):
        AnswerReader("integer")
    with pytest.raises(InputError, match="no regular expression"):
        AnswerReader("number", extract="(")
    with pytest.raises(InputError, match="returned a int"):
        await AnswerReader("number", extract=len).read("7")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (" plain ", " plain "),
        ("<think>a</think>\nb", "b"),
        ("a</think>b", "b"),
        ("b<think>a", "b"),
        ("[THINK]a[/THINK]b<thinking>c</thinking>d", "bd"),
    ],
)
def test_thinking_is_hidden(text, shown):
    assert visible(text) == shown


PIECES = (
    "The answer is |\\boxed{|{|}|(|)|[|]|,|.| |\n|$|**|=|<|±|∪|/|:|_|-|1|0|٣|²|½|x|A|and"
    "|\\frac|\\text{|\\\\|\ud800|\0|May |2021|9999999999"
)


@pytest.mark.parametrize("kind", KINDS)
@given(pieces=st.lists(st.sampled_from(PIECES.split("|")), max_size=25))
async def test_any_text_is_read_consistently_and_hides_no_later_answer(kind, pieces):
    noise = "".join(pieces)
    reader = AnswerReader(kind, noise)
    if answer := await reader.read(noise):
        assert answer.key == await reader.key(answer.text)
    assert (await AnswerReader(kind).read(f"{noise}\n\nThe answer is 77.")).key == "77"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("run", ["9", "\\boxed{", "The answer is ", " ", "(A) ", "1,"])
async def test_an_answer_after_a_runaway_repetition_is_found(kind, run):
    noise = run * (50_000 // len(run))
    assert (await AnswerReader(kind, noise).read(f"{noise}\n\nThe answer is 77.")).key == "77"
