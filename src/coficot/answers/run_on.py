"""Where a model stops answering, and goes on to a question of its own, as base models do."""

import re

from coficot.answers.answer_statements import statements
from coficot.answers.languages import in_any_language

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
    if ":" in reply or "\n" in reply or "：" in reply:
        opening = "".join(question.split())[:30]
        for _, heading in zip(
            range(_MOST_HEADINGS), _NEW_QUESTION.finditer(f"\n{reply}"), strict=False
        ):
            before, after = reply[: heading.start()], reply[heading.end() - 1 :][:200]
            if not before.strip() or (opening and opening in "".join(after.split())):
                continue  # It repeats the question that it was asked.
            if statements(before, finished=True) or _is_whole_reply(before):
                return before
            break  # It asks itself questions on the way to the answer.
    return None if reply is text else reply


def _is_whole_reply(text: str) -> bool:
    """A paragraph that ends in a value, or is one."""
    last_line = text.strip().rpartition("\n")[2]
    is_value = len(text.split()) <= 3 or re.search(r"\d", last_line)
    return text.endswith("\n\n") and bool(is_value) and not last_line.endswith(":")
