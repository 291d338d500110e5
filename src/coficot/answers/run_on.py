"""Where a model stops answering, and goes on to a question of its own, as base models do."""

import re
from itertools import islice

from coficot.answers.answer_statements import statements
from coficot.answers.languages import ENGLISH, in_any_language

_HEADING = rf"question|problem|exercise|q|user|human|instruction|{in_any_language('question')}"
_NEW_QUESTION = re.compile(
    r"[\n.][#*\[ ]{0,6}+(?!step|[\d\\$\n-])(?:(?:next|new) )?"
    rf"(?:(?P<heading>{_HEADING})|example|input) ?#?\d{{0,3}}\*{{0,2}}"
    r"(?: ?[:：\]]|(?<=[\dQ])\.|(?=\n))"
    r"|\n(?=\n(?P<paragraph>[^\n]{12,600}+)(?<=\?)\n)",
    re.IGNORECASE,
)
_SELF_DOUBT = re.compile(r"\b(?:wait|but|right|correct|sure|really|check|I|we|that|this)\b", re.I)
_END_OF_TURN = re.compile(
    r"<(?:\|(?:im_end|endoftext|end_of_text|eot_id|end|end_of_solution|return|user)\|"
    r"|end_of_turn|turn\||/s|｜(?:end▁of▁sentence|User)｜|\|im_start\|(?=>user))>"
)
_NEXT_TURN = re.compile(r"\[INST\](?<!<s>\[INST\])")
_MOST_HEADINGS = 8


def before_next_question(text: str, question: str) -> str | None:
    """The reply up to where it runs on; `None` if it does not."""
    turn_end = _END_OF_TURN.search(text) or _NEXT_TURN.search(text)
    reply = text[: turn_end.start()] if turn_end and text[: turn_end.start()].strip() else text
    for heading in islice(_NEW_QUESTION.finditer(f"\n{reply}"), _MOST_HEADINGS):
        before, after = reply[: heading.start()], reply[heading.start() :][:300]
        has_answered = bool(statements(before, finished=True))
        if not heading["heading"]:
            # Anything but a heading may be a step, so it counts only after a stated answer.
            is_step = "?\n" in before or _SELF_DOUBT.search(heading["paragraph"] or "")
            if has_answered and not is_step:
                return before
        elif has_answered or (
            _is_whole_reply(before, after, question) and not _repeats(after, question)
        ):
            return before
        elif not _repeats(after, question):
            break  # It asks itself questions on the way to the answer.
    return None if reply is text else reply


def _repeats(text: str, question: str) -> bool:
    opening = "".join(question.split())[:30]
    return bool(opening) and opening in "".join(text.split())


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
