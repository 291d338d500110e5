"""An answer is read with all the words that belong to it. The values are model-labelled."""

import pytest

from coficot.answers import AnswerReader, matches

PROFIT = "He buys for $100 and sells for $80. What is his profit?"
PRIME = "Which is prime?\n(A) 4\n(B) 6\n(C) 7"
COAT = "A coat costs $80 and is 25% off. How much does it cost now?"
DIVISION = "What is 17 divided by 5?"


@pytest.mark.parametrize("cue", ["{}", "Answer: {}", "The answer is {}.", "The answer is **{}**."])
@pytest.mark.parametrize(
    "text",
    [
        *("Acme Inc. Europe", "Panic! At the Disco", "Who Framed Roger Rabbit? Part 2", ".NET"),
        *("Spider-Man - Far From Home", "Acme (Europe)", "No. 5 Chanel", "Yes, Minister"),
        *("red; green; blue", "open since 1990", "coffee, with milk", "__init__", "$5 Pizza"),
        *("U.S. Steel", "Yahoo!", "closed because of rain", "5 mW"),
    ],
)
async def test_a_text_is_not_cut(cue, text):
    answer = await AnswerReader("text", "What is its name?").read(cue.format(text))
    assert answer.text == text


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        ("The answer is Paris. It is the capital.", "Paris"),
        ("Answer: Paris, since it is the capital", "Paris"),
        ("Answer: **red** and **blue**", "red and blue"),
        ("Globex\n\nHope that helps!", "Globex"),
        ("Nairobi\n\nPopulation: 4.4 million", "Nairobi"),
        ("The answer is Paris, because of its size.", "Paris"),
        ("Answer: Paris, **France**", "Paris, France"),
        ("Answer: **Acme** Europe", "Acme Europe"),
        ("Answer:\nAcme Ltd\n12 High St\n\nI hope that helps.", "Acme Ltd\n12 High St"),
        ("Antwort: Acme Inc. Europe", "Acme Inc. Europe"),
        ("Answer: Acme Inc.", "Acme Inc."),
    ],
)
async def test_only_a_comment_is_left_out(reply, text):
    assert (await AnswerReader("text", "What is its name?").read(reply)).text == text


@pytest.mark.parametrize("cue", ["Answer: {}", "The answer is {}"])
@pytest.mark.parametrize(
    "title",
    [
        *("The Answer Is Love", "Love Is the Answer: Greatest Hits", "Stop! It is Hammer Time"),
        *("Help! I need somebody", "The Man, who sold the world", "Hello; It's me"),
    ],
)
async def test_a_title_is_no_comment(cue, title):
    assert (await AnswerReader("text", "What is its name?").read(cue.format(title))).text == title


@pytest.mark.parametrize(
    ("kind", "question", "reply"),
    [
        ("text", "Which city?", "The answer is Sydney.\n\nSorry, I meant Canberra."),
        ("text", "Which firm?", "It names **Globex** as the buyer and **Initech** as the seller."),
        ("text", "Which firm?", "There is no firm here; **Paris** is a city."),
        ("text", "Which firm?", "Certainly.\n\nIt names a firm in Ohio, but only in passing."),
        ("text", "Who directed it?", "**Barbie** was directed by Greta Gerwig."),
        ("text", "Who directed it?", "Great question.\n\nIt came out in July.\nSource: IMDb"),
        ("text", "Who directed it?", "That isn't in the text."),
        ("number", COAT, "It now costs $60, a saving of $20."),
        ("text", "Who painted Guernica?", "The painting **Guernica** is the work of Picasso."),
        ("text", "Who painted Guernica?", "Picasso\n\nEnjoy your studies!"),
        ("number", COAT, "**Total: $60**\n- coat: 80\n- discount: 20"),
        ("number", PROFIT, "The answer is 30. Correction: 25."),
        ("number", PROFIT, "The answer is 21... no wait, 9."),
        ("number", PROFIT, "The answer is 8. Wait, let me check. 100 - 80 = 20."),
        ("number", PROFIT, "Some say the answer is 21, but it is 9."),
        ("number", PROFIT, "I'm sorry, I don't have enough details about the $80."),
        ("number", PROFIT, "Could you tell me whether the $80 includes tax?"),
        ("choice", PRIME, "The answer is A. Sorry, I meant C."),
        ("choice", PRIME, "(A) is even. (B) is even. That leaves (C)."),
    ],
)
async def test_what_is_taken_back_or_never_given_casts_no_vote(kind, question, reply):
    assert await AnswerReader(kind, question).read(reply) is None


@pytest.mark.parametrize(
    "reply",
    ["25% of 80 is 20, so it costs $60.", "60 of the 75 dollars stay.", "**$60**\n\n(80 - 20)"],
)
async def test_the_working_is_not_the_result(reply):
    assert (await AnswerReader("number", COAT).read(reply)).key == "60"


async def test_case_tells_symbols_apart_but_not_words():
    reader = AnswerReader("text", "Which unit?")
    assert len({await reader.key(unit) for unit in ("mW", "MW", "Mb", "MB", "mPa", "MPa")}) == 6
    assert await reader.key("Watt") == await reader.key("WATT")


@pytest.mark.parametrize("cue", ["The answer is {}.", "So we get {}.", "\\boxed{{\\text{{{}}}}}"])
@pytest.mark.parametrize(
    ("question", "said", "right", "wrong"),
    [
        (DIVISION, "3 remainder 2", "3 R 2", "3"),
        (DIVISION, "3 with a remainder of 2", "3 remainder 2", "2 remainder 3"),
        ("What is the remainder of 17 / 5?", "3 remainder 2", "2", "3"),
        (DIVISION, "3 (remainder 2)", "3 remainder 2", "3"),
        (DIVISION, "3 and a half", "3.5", "3"),
        (DIVISION, "more than 3", "more than 3", "3"),
        (PROFIT, "a loss of $20", "-20", "20"),
        (PROFIT, "a $20 loss", "a loss of $20", "20"),
        (PROFIT, "20% lower", "-20%", "20%"),
        (PROFIT, "a decrease of 20%", "-20%", "20%"),
        ("He buys for $100 and sells for $80. How much does he lose?", "$20", "20", "-20"),
        ("It was 5 degrees, and fell by 8. How cold is it?", "3 degrees below zero", "-3", "3"),
        ("What is the probability of 2 reds?", "2 out of 5", "0.4", "2"),
    ],
)
async def test_words_that_change_a_number_count(cue, question, said, right, wrong):
    reader = AnswerReader("number", question)
    key = (await reader.read(cue.format(said))).key
    assert matches(key, await reader.gold_key(right))
    assert not matches(key, await reader.gold_key(wrong))


async def test_a_reply_of_over_a_million_characters_casts_no_vote():
    assert await AnswerReader("number").read("So. " * 300_000 + "The answer is 4.") is None


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        ("It costs $60 now. You save $20!", None),
        ("Step 1: Start with 80.\nStep 2: Subtract 25.", None),
        ("It costs $60 for the 3 days of the sale.", None),
        ("There isn't enough information. We only know that it is 25% off.", None),
        ("Answer: a $60 price", "60"),
        ("You save $20. It now costs $60.", "60"),
        ("A quarter is $20. That leaves $60.", "60"),
        ("The answer is $20 off, so $60.", "60"),
        ("Answer: 1 in 4", "1/4"),
    ],
)
async def test_a_number_that_is_not_what_was_asked_casts_no_vote(reply, text):
    answer = await AnswerReader("number", COAT).read(reply)
    assert (answer and answer.key) == text


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        ("Kenya's capital\n\nThe seat of its government is a large city.", None),
        ("**Nairobi** holds it.", "Nairobi"),
    ],
)
async def test_a_title_or_a_sentence_is_not_the_name(reply, text):
    answer = await AnswerReader("text", "Name the capital of Kenya.").read(reply)
    assert (answer and answer.text) == text


@pytest.mark.parametrize(
    "reply",
    [
        "It falls on March 17, 2024, which is 14 days after March 3, 2024.",
        "It is 03/17/2024, since today is 03/03/2024.",
        "So the answer is that it falls on March 17, 2024, a week after March 10, 2024.",
        "Two weeks after March 3, 2024 is March 17, 2024.",
    ],
)
async def test_a_date_that_is_counted_from_is_not_the_answer(reply):
    reader = AnswerReader("date", "What date is 14 days after March 3, 2024?")
    assert (await reader.read(reply)).key == "2024-03-17"


@pytest.mark.parametrize("reply", ["Answer: Python {}", "It was version {}.", "Answer: {} (June)"])
async def test_a_version_is_not_cut(reply):
    reader = AnswerReader("number", "Which Python was released on 6 June 2023?")
    one, other = [await reader.read(reply.format(own)) for own in ("3.11.4", "3.11.5")]
    assert "3.11.4" in one.text and one.key != other.key
