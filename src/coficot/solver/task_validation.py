"""Checking what is asked, before anything is loaded or paid for."""

from collections.abc import Mapping
from typing import get_args

from coficot.errors import InputError
from coficot.records import Kind, Task, text_of

LONGEST_CONVERSATION = 4_000_000
"""In characters: about a million tokens."""


def as_task(question: str | Task) -> Task:
    if not isinstance(question, str | Task):
        raise InputError(f"A question is a string or a Task, not {type(question).__name__}.")
    task = Task.ask(question.strip()) if isinstance(question, str) else question
    if not all(isinstance(message, Mapping) for message in task.messages):
        raise InputError('A message is a dict, such as {"role": "user", "content": "..."}.')
    if task.kind not in (None, *get_args(Kind)):
        raise InputError(
            f"There is no kind {task.kind!r}; choose from {', '.join(get_args(Kind))}."
        )
    has_media = any(not isinstance(m.get("content") or "", str) for m in task.messages)
    if not (task.question.strip() or has_media):
        raise InputError("The question is empty; give the text of a question.")
    texts = [text_of(message) for message in task.messages]
    if (length := sum(map(len, texts))) > LONGEST_CONVERSATION:
        raise InputError(
            f"The question has {length:,} characters, and the limit is "
            f"{LONGEST_CONVERSATION:,}; shorten it."
        )
    try:
        "".join(texts).encode()
    except UnicodeEncodeError:
        raise InputError("The question holds bytes that are not text; send it as UTF-8.") from None
    return task
