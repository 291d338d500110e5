"""How a request will be answered, and the most that it may use. Planning calls no model."""

from dataclasses import dataclass, replace
from typing import Self

from coficot.backends.budget import LONGEST_DEFAULT_CHAIN, worst_case
from coficot.backends.local.settings import REQUEST_FIELDS
from coficot.records import Request, Usage
from coficot.server.catalog import Profile, seeded
from coficot.server.errors import unsupported
from coficot.server.prompting import filled
from coficot.server.protocols.adapter import ApiRequest
from coficot.server.protocols.fields import BOOKKEEPING
from coficot.server.routing import Route, choose_route
from coficot.solver.settings import Settings

LONG_REPLY, LONGEST_REPLY = 2**14, 2**17


@dataclass(frozen=True)
class Plan:
    request: ApiRequest
    profile: Profile
    route: Route
    settings: Settings
    prompt: Usage
    """The most that one call's prompt can use."""
    samples: int

    @classmethod
    def of(cls, request: ApiRequest, operation: str, profile: Profile) -> Self:
        request, writer = request.with_options(profile.options), profile.models.writer
        if not writer.remote and writer.backend.capabilities.logits:
            request = _for_embedded(request)
        settings, chats = profile.settings_for(request), operation == "chat"
        row = None
        if profile.prompt and operation == "text_completion":
            raise unsupported("prompt", "this model puts a chat's message into a prompt of its own")
        if profile.prompt and chats:
            request, row = filled(request, profile.prompt)
        route = choose_route(request, settings) if chats else Route(operation, settings)
        if route.task and row:
            task = replace(route.task, swapped=row.swapped, row=row.row, text_spans=row.text_spans)
            route = replace(route, task=task)
        if route.task or not writer.remote:
            settings = seeded(route.settings, request)
        call = Request("sampling", request.messages, request.sampling, 0)
        choices = request.n * (len(request.messages) if operation == "text_completion" else 1)
        samples = settings.method.k if route.task else choices
        prompt = worst_case(call, writer.extra_body, 0)
        return cls(request, profile, route, settings, prompt, samples)

    @property
    def token_limit(self) -> int | None:
        return self.request.sampling.max_tokens or self.settings.method.max_tokens

    @property
    def longest_reply(self) -> int:
        """With no token limit there is no true bound, so the replies so far suggest one."""
        return (
            self.token_limit
            or 2 * self.profile.models.writer.longest_reply
            or LONGEST_DEFAULT_CHAIN
        )

    @property
    def tokens_to_reserve(self) -> int:
        """Few votes draw all their samples. One call has no such slack, so it is given some."""
        reply = min(self.longest_reply, LONGEST_REPLY)
        if self.route.task:
            most = self.samples * (self.prompt.total_tokens + reply)
        else:
            reply = reply if self.token_limit else max(reply, LONG_REPLY)
            most = self.prompt.total_tokens + self.samples * reply
        return min(most, self.settings.budget.budget_tokens or most)


def _for_embedded(request: ApiRequest) -> ApiRequest:
    given = request.sampling.extra
    extra = {name: value for name, value in given.items() if name not in BOOKKEEPING}
    if name := min(extra.keys() - REQUEST_FIELDS - {"logprobs"}, default=None):
        raise unsupported(name, "the embedded model does not support it")
    return replace(request, sampling=replace(request.sampling, extra=extra))
