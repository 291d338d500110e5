"""The rules that choose a route."""

from dataclasses import dataclass, replace
from functools import partial

from coficot.answers import infer_kind, json_key
from coficot.answers.reader import Extractor
from coficot.errors import InputError
from coficot.records import Task
from coficot.server.errors import unsupported
from coficot.server.protocols.adapter import ApiRequest
from coficot.server.protocols.fields import GUIDED_OUTPUT, NEEDS_ONE_CALL
from coficot.server.routing.declared import ClientFormat, client_format
from coficot.server.routing.intent import PromptText
from coficot.server.routing.tool_calls import extract_tool_calls
from coficot.solver.answer_settings import TYPES
from coficot.solver.settings import Settings

ROOM_FOR_STEPS = 200
"""Under this token limit, reasoning could crowd out the answer."""

_NO_TYPE = {**dict.fromkeys(TYPES), "multi_label": False}


@dataclass(frozen=True)
class Route:
    reason: str
    settings: Settings
    task: Task | None = None
    """`None` passes the request through."""
    extract: Extractor | None = None
    format: ClientFormat | None = None
    """What the client's own fields ask the reply to be."""


def choose_route(request: ApiRequest, settings: Settings) -> Route:
    options = request.options
    own_type = next(iter(options.model_dump(by_alias=True, exclude_none=True).keys() & TYPES), None)
    forced = options.route == "vote" or options.vote_on is not None or own_type is not None
    if options.route == "pass":
        return Route("forced", settings)
    if field := _unvotable_field(request):
        if forced:
            raise unsupported(field, "a vote gives one new reply, in text; use route=pass")
        return Route(field, settings)
    try:
        if wanted := client_format(request.sampling.extra):
            settings = _retyped(settings, wanted.settings)
    except InputError:
        if forced:
            raise
        return Route("unreadable_type", settings)  # The upstream may well read it.
    if own_type and (wanted or _offers_tools(request)):
        raise unsupported(f"coficot.{own_type}", "the request's format or tools decide its reply")
    prompt = PromptText.of(request.messages)
    reason, votes = _reason(request, settings, wanted, prompt)
    if forced and not own_type:
        reason = "forced"
    return (
        _vote(reason, request, settings, wanted, prompt)
        if votes or forced
        else Route(reason, settings)
    )


def _reason(
    request: ApiRequest, settings: Settings, wanted: ClientFormat | None, prompt: PromptText
) -> tuple[str, bool]:
    """Also whether it is a reason to vote."""
    if not wanted and _offers_tools(request):
        return "tools", False
    if not wanted and (declared := _declared(request, settings)):
        return declared, True
    if not wanted and request.messages[-1]["role"] != "user":
        return "tools", False
    if wanted and settings.answer.evidence:
        return wanted.reason, True
    if request.sampling.temperature == 0:
        return "temperature_zero", False
    if wanted and wanted.reason != "json_object":
        votes = wanted.has_closed_field or prompt.intent != "open_ended"
        return wanted.reason if votes else "open_ended", votes
    return prompt.intent, prompt.intent not in ("open_ended", "unclear")


def _vote(
    reason: str,
    request: ApiRequest,
    settings: Settings,
    wanted: ClientFormat | None,
    prompt: PromptText,
) -> Route:
    sampling, options, vote_on = request.sampling, request.options, settings.answer.vote_on
    task = Task(request.messages, sampling, options.kind, fixed_format=True)
    if not wanted and _offers_tools(request):
        return Route(reason, _retyped(settings, {}), task, extract_tool_calls)
    declared = _declared(request, settings)
    if not (wanted or declared) and (vote_on or prompt.wants_json):
        wanted = ClientFormat(reason, {"schema": {}})
        settings = _retyped(settings, wanted.settings)
    if wanted and len(vote_on) == 1 and any(map(str.isdigit, vote_on[0].split("."))):
        # The vote for each field takes a list's items in any order, so it has no item 0.
        extract = partial(json_key, field=vote_on[0])
        return Route(reason, _retyped(settings, {}), task, extract, wanted)
    if wanted:
        return Route(reason, settings, task, format=wanted)

    lacks_room = sampling.stop or (sampling.max_tokens or ROOM_FOR_STEPS) < ROOM_FOR_STEPS
    if declared or settings.answer.direct:
        if lacks_room and "direct" not in settings.given:
            settings = settings.override({"direct": True})
        return Route(reason, settings, replace(task, fixed_format=bool(options.fixed_format)))

    wants_label = prompt.intent == "short_reply" and not prompt.is_problem
    if wants_label and not options.kind and infer_kind(task.question) != "choice":
        task = replace(task, kind="text")  # Read as numbers, `P1` and `P2` would be one answer.
    may_add_steps = prompt.intent in ("problem", "multiple_choice") and not (
        prompt.fixes_format or lacks_room or GUIDED_OUTPUT & sampling.extra.keys()
    )
    fixed = not may_add_steps if options.fixed_format is None else options.fixed_format
    return Route(reason, settings, replace(task, fixed_format=fixed))


def _declared(request: ApiRequest, settings: Settings) -> str | None:
    """The type that the settings give, which coficot's own prompt then asks for."""
    kind = settings.checks.kind or request.options.kind or settings.method.kind
    names = (name for name in TYPES if getattr(settings.answer, name) is not None)
    if settings.answer.swap:
        return "labels"
    return next(names, kind if kind in ("code", "sql") else None)


def _unvotable_field(request: ApiRequest) -> str | None:
    if request.n > 1:
        return "n"
    if request.messages[-1]["role"] not in ("user", "tool"):
        return "messages"
    return min(NEEDS_ONE_CALL & request.sampling.extra.keys(), default=None)


def _offers_tools(request: ApiRequest) -> bool:
    return "tools" in request.sampling.extra


def _retyped(settings: Settings, declared: dict[str, object]) -> Settings:
    """Without the operator's type, or their own way to find an answer in prose."""
    given = {name: value for name, value in settings.given.items() if name != "extract"}
    return replace(settings, given=given).override({**_NO_TYPE, "answer_pattern": None, **declared})
