"""Where a model stops answering, and goes on to a question of its own, as base models do."""

import re
from itertools import islice

from coficot.answers.answer_statements import statements
from coficot.answers.languages import ENGLISH, in_any_language

_HEADING = rf"question|problem|exercise|q|user|human|instruction|{in_any_language('question')}"
_NEW_QUESTION = re.compile(
    rf"[\n.][#*\[ ]{{0,6}}+(?!step|[\d\\$\n-])"
    rf"(?:(?:next|new) )?(?:{_HEADING}) ?#?\d{{0,3}}\*{{0,2}}"
    r"(?: ?[:：\]]|(?<=\d)\.|(?=\n))"
    r"|\n\n(?=[^\n]{1,600}+(?<=\?)(?:\n[^\n]{1,200}){0,12}?\n{1,2}(?:answer|a|solution):)",
    re.IGNORECASE,
)
_END_OF_TURN = re.compile(
    r"<(?:\|(?:im_end|endoftext|end_of_text|eot_id|end|return|user)\||end_of_turn|turn\||/s)>"
)
_MOST_HEADINGS = 4


def before_next_question(text: str, question: str) -> str | None:
    """The reply up to where it runs on; `None` if it does not."""
    turn_end = _END_OF_TURN.search(text)
    reply = text[: turn_end.start()] if turn_end and text[: turn_end.start()].strip() else text
    for heading in islice(_NEW_QUESTION.finditer(f"\n{reply}"), _MOST_HEADINGS):
        before, after = reply[: heading.start()], reply[heading.start() :][:300]
        opening = "".join(question.split())[:30]
        if opening and opening in "".join(after.split()) and not statements(before, True):
            continue  # It repeats the question that it was asked.
        if statements(before, finished=True) or _is_whole_reply(before, after, question):
            return before
        break  # It asks itself questions on the way to the answer.
    return None if reply is text else reply


def _is_whole_reply(before: str, after: str, question: str) -> bool:
    """It ends in a value, and an empty line or a change of subject follows."""
    last_line = before.strip().rpartition("\n")[2]
    is_value = re.search(r"\d", last_line) or re.fullmatch(r"\(?\w+\)?\.?", before.strip())
    if not is_value or last_line.endswith(":"):
        return False
    has_gap = "\n\n" in before[-2:] + after[:2]
    return has_gap or _subjects(question).isdisjoint(_subjects(after.strip().partition("\n")[0]))


def _subjects(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d]{4,}", text.lower())) - set(ENGLISH.common_words.split())
