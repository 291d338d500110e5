"""A job's `prompt` at the endpoint, where the user's message fills it."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from coficot.errors import InputError
from coficot.jobs.prompt import RowPrompt, find_column
from coficot.jobs.settings import JobSettings
from coficot.records import Message, Task, text_of
from coficot.server.protocols.adapter import ApiRequest, invalid
from coficot.solver.settings import Settings
from coficot.tables import Row

HARMLESS = ("gold", "prefix", "sheet", "encoding")
"""They describe a job's table, so its config can be served as it is."""


def prompt_of(job: JobSettings, settings: Settings) -> RowPrompt | None:
    if unused := job.given_besides("prompt", *HARMLESS):
        raise InputError(
            f"`{unused[0]}` holds for a table's rows, and would not for requests; leave it out."
        )
    return RowPrompt.of(job, settings) if job.prompt else None


def filled(request: ApiRequest, prompt: RowPrompt) -> tuple[ApiRequest, Task]:
    """With the prompt around the user's last message. The task has its row and its other order."""
    messages = request.messages
    at = max((i for i, message in enumerate(messages) if message["role"] == "user"), default=None)
    if at is None:
        raise invalid("messages", "hold a user's message, which fills this model's prompt")
    cells = _cells(text_of(messages[at]), prompt)
    task = prompt.task(prompt.texts(Row("The user's message", cells)), cells)

    def around(asked: tuple[Message, ...]) -> tuple[Message, ...]:
        content, given = asked[-1]["content"], messages[at]["content"]
        if isinstance(given, list) and (others := [p for p in given if p["type"] != "text"]):
            content = [{"type": "text", "text": content}, *others]
        return (*messages[:at], {**messages[at], "content": content}, *messages[at + 1 :])

    task = replace(
        task, messages=around(task.messages), swapped=task.swapped and around(task.swapped)
    )
    body = {**request.body, "messages": task.messages}
    return replace(request, messages=task.messages, body=body), task


def _cells(text: str, prompt: RowPrompt) -> Mapping[str, Any]:
    if len(prompt.columns) == 1:
        return {prompt.columns[0]: text}
    with suppress(ValueError, RecursionError):
        row = json.loads(text)
        if isinstance(row, dict) and all(find_column(row, name) for name in prompt.columns):
            return row
    names = ", ".join(map(json.dumps, prompt.columns))
    raise invalid("messages", f"end with a JSON object that has {names}, for this model's prompt")
