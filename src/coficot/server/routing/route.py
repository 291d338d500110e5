"""Which requests are voted on, and as what task. docs/server.md has the same rules in words."""

from dataclasses import dataclass, replace

from coficot.answers import infer_kind
from coficot.answers.reader import Extractor
from coficot.records import Task
from coficot.server.errors import unsupported
from coficot.server.protocols.adapter import ApiRequest
from coficot.server.protocols.fields import GUIDED_OUTPUT, NEEDS_ONE_CALL
from coficot.server.routing.extractors import JsonExtractor, extract_tool_calls
from coficot.server.routing.intent import PromptText

ROOM_FOR_STEPS = 200
"""Under this token limit, numbered steps could crowd out the answer."""


@dataclass(frozen=True)
class Route:
    reason: str
    task: Task | None = None
    """`None` passes the request through."""
    extract: Extractor | None = None


def choose_route(request: ApiRequest) -> Route:
    forced = request.options.route == "vote" or request.options.vote_on is not None
    if request.options.route == "pass":
        return Route("forced")
    if field := _unvotable_field(request):
        if forced:
            raise unsupported(field, "a vote gives one new reply, in text; use route=pass")
        return Route(field)
    prompt = PromptText.of(request.messages)
    if forced:
        return _vote("forced", request, prompt)
    if "tools" in request.sampling.extra or request.messages[-1]["role"] != "user":
        return Route("tools")
    if request.sampling.temperature == 0:
        return Route("temperature_zero")
    intent = prompt.intent
    if request.json_mode == "json_schema" and intent != "open_ended":
        return _vote("json_schema", request, prompt)
    return Route(intent) if intent in ("open_ended", "unclear") else _vote(intent, request, prompt)


def _unvotable_field(request: ApiRequest) -> str | None:
    if request.n > 1:
        return "n"
    if request.messages[-1]["role"] not in ("user", "tool"):
        return "messages"
    return min(NEEDS_ONE_CALL & request.sampling.extra.keys(), default=None)


def _vote(reason: str, request: ApiRequest, prompt: PromptText) -> Route:
    sampling, options = request.sampling, request.options
    task = Task(request.messages, sampling, options.kind, fixed_format=True)
    if "tools" in sampling.extra:
        return Route(reason, task, extract_tool_calls)
    if request.json_mode or options.vote_on or prompt.wants_json:
        return Route(reason, task, JsonExtractor(options.vote_on))
    wants_label = prompt.intent == "short_reply" and not prompt.is_problem
    if wants_label and not options.kind and infer_kind(task.question) != "choice":
        task = replace(task, kind="text")  # Read as numbers, `P1` and `P2` would be one answer.
    lacks_room = sampling.stop or (sampling.max_tokens or ROOM_FOR_STEPS) < ROOM_FOR_STEPS
    may_add_steps = prompt.intent in ("problem", "multiple_choice") and not (
        prompt.fixes_format or lacks_room or GUIDED_OUTPUT & sampling.extra.keys()
    )
    fixed = not may_add_steps if options.fixed_format is None else options.fixed_format
    return Route(reason, replace(task, fixed_format=fixed))
