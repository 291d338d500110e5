"""What a language model supports, judged by what it does rather than by what it accepts."""

from contextlib import aclosing
from dataclasses import dataclass, replace

from coficot.backends.ledger import Ledger
from coficot.backends.metering import LanguageModel
from coficot.backends.remote import RemoteGenerator
from coficot.backends.remote.quirks import ServerQuirks
from coficot.doctor.findings import BackendFindings, FeatureSupport
from coficot.method.prompts import user
from coficot.method.sampling import collect
from coficot.records import Completion, Failure, Prefill, Request, Sampling

SHORT_TOKENS = 16
THINKING_TOKENS = 2048

# So open that two samples agree only if something makes them.
_INVENT = (user("Make up six odd words. Reply with nothing else."),)
_START, _REST = "The quick brown fox jumps over the", " lazy"
_RECITE = (user(f"Repeat this sentence exactly: {_START}{_REST} dog."),)

_NO_N = {
    "Ollama": "Ollama ignores it",
    "llama-server": "with it, llama-server counts only the first sample's tokens",
}
_QUOTES = "repairs quote the kept steps in a prompt"


async def examine_model(finding: BackendFindings, model: LanguageModel) -> BackendFindings:
    with finding.recording() as ledger:
        identity = await model.backend.open()
        finding.name, finding.server = identity.model, identity.server
        quirks = None
        if model.remote:
            quirks = await model.remote.quirks()
            finding.software = quirks.server.software
        await _FeatureChecks(finding, model, ledger, quirks).run()
    finding.notes += model.backend.notes
    return finding


@dataclass
class _FeatureChecks:
    finding: BackendFindings
    model: LanguageModel
    ledger: Ledger
    quirks: ServerQuirks | None
    """`None` in process."""
    limit: int = SHORT_TOKENS

    async def run(self) -> None:
        # This call also fills the prompt cache, whose first use can change a seeded sample.
        (first,) = await self._sample(seeds=[0])
        thinks = bool(first.thinking_tokens or (first.truncated and not first.text))
        if thinks:
            self.limit = THINKING_TOKENS
            self.finding.notes.append("The model thinks before it answers.")
        supports = self.finding.supports
        pair = await self._sample(seeds=[1, 2])
        supports["n"] = self._choices(pair)
        supports["seeds"] = await self._seeds(pair)
        supports["prefill"] = await self._prefill(thinks)
        supports["logprobs"] = await self._logprobs(first)
        supports["usage"] = _usage(first, pair)

    def _choices(self, pair: list[Completion]) -> FeatureSupport:
        shared_a_call = not pair[1].paid.calls
        if self.quirks is None or (shared_a_call and self.quirks.most_choices > 1):
            return FeatureSupport(True, "the samples of a wave share one prompt")
        why = _NO_N.get(self.finding.software or "", "the server refuses or ignores it")
        return FeatureSupport(False, f"{why}, so each sample is a call of its own")

    async def _seeds(self, pair: list[Completion]) -> FeatureSupport:
        if not all(sample.text for sample in pair):
            return FeatureSupport(None, "the replies were empty")
        if pair[0].text == pair[1].text:
            self.finding.warnings.append(
                "Two seeds gave the same text at temperature 1, so a vote may only count copies; "
                "check that the server samples and does not cache replies."
            )
            return FeatureSupport(None, "every seed gives the same sample")
        if self.quirks and "seed" in self.quirks.refused({}):
            return FeatureSupport(False, "the server refuses them, so a run cannot be repeated")
        (once,), (twice,) = await self._sample(seeds=[3]), await self._sample(seeds=[3])
        if once.text == twice.text:
            return FeatureSupport(True, "the same seed gave the same sample")
        return FeatureSupport(False, "the same seed gave two samples, so a run cannot be repeated")

    async def _prefill(self, thinks: bool) -> FeatureSupport:
        if self.quirks is None:
            return FeatureSupport(True, "repairs continue the kept steps")
        in_use = self.quirks.prefill
        if thinks and not in_use:
            return FeatureSupport(False, f"it would skip the model's thinking, so {_QUOTES}")
        sampling = Sampling(temperature=0, max_tokens=self.limit)
        request = Request("sampling", _RECITE, sampling, 0, Prefill(_RECITE, _START))
        reply = await self._with_settings(request, prefill="on")
        if isinstance(reply, Completion) and reply.text.startswith(_REST):
            unused = f'{_QUOTES} until you set prefill = "on"'
            return FeatureSupport(True, "repairs continue the kept steps" if in_use else unused)
        if isinstance(reply, Failure) and reply.retry_after is not None:
            return FeatureSupport(None, str(reply.error))
        if in_use:
            self.finding.warnings.append(
                'Repairs rely on prefill, which failed its test; set prefill = "off".'
            )
        return FeatureSupport(False, "a started reply was not continued" if in_use else _QUOTES)

    async def _logprobs(self, first: Completion) -> FeatureSupport:
        reply: Completion | Failure = first
        if self.quirks and not first.tokens:
            reply = await self._with_settings(self._invent(0), logprobs=True)
        if isinstance(reply, Failure):
            return FeatureSupport(False if reply.retry_after is None else None, str(reply.error))
        if not reply.text:
            return FeatureSupport(None, "the reply was empty")
        if not reply.tokens:
            return FeatureSupport(False, "chains cannot be ranked by token confidence")
        in_use = self.model.backend.capabilities.logprobs
        needs = "" if in_use else " once you set logprobs = true"
        return FeatureSupport(True, f"chains can be ranked by token confidence{needs}")

    def _invent(self, seed: int) -> Request:
        return Request("sampling", _INVENT, Sampling(1.0, max_tokens=self.limit), seed)

    async def _sample(self, seeds: list[int]) -> list[Completion]:
        samples = []
        for reply in await self._ask(self.model, [*map(self._invent, seeds)]):
            if isinstance(reply, Failure):
                raise reply.error
            samples.append(reply)
        return samples

    async def _with_settings(self, request: Request, **changes: object) -> Completion | Failure:
        """On a generator of its own, so that a refusal changes nothing for the other trials."""
        assert self.model.remote
        settings = self.model.remote.settings.model_copy(update=changes)
        generator = RemoteGenerator(self.finding.name, settings)
        async with aclosing(generator):
            (reply,) = await self._ask(replace(self.model, backend=generator), [request])
        return reply

    async def _ask(
        self, model: LanguageModel, requests: list[Request]
    ) -> list[Completion | Failure]:
        return await collect(model.metered(self.ledger), requests)


def _usage(first: Completion, pair: list[Completion]) -> FeatureSupport:
    if first.paid.estimated_calls:
        return FeatureSupport(False, "tokens are estimated from length")
    if any(sample.paid.estimated_calls for sample in pair):
        return FeatureSupport(True, "tokens are counted, but only in calls for one sample")
    cached = any(sample.paid.cached_tokens for sample in pair)
    return FeatureSupport(True, "tokens are counted" + ", cached ones too" * cached)
