"""A step verifier that finds where a chain's continuations stop agreeing with a fresh solution."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from coficot.answers import matches
from coficot.errors import BackendError
from coficot.method.sampling import ChainWriter, collect
from coficot.method.verifier import verdict_limit, wrong_at
from coficot.records import Answer, Chain, Failure, Request, Task, Verdict

NO_REFERENCE = Verdict(None, "it reached no answer of its own to compare with.")


@dataclass
class RolloutVerifier:
    """The model's own greedy answer is the reference. A chain with another answer is flagged at
    the step after which the model, going on from there, no longer reaches the reference."""

    writer: ChainWriter
    verdict_tokens: int = 512
    _reached: dict[str, Answer | None] = field(default_factory=dict, init=False)
    """By the prefix that was continued. One whose call failed is absent."""
    _failure: Verdict = field(default=NO_REFERENCE, init=False)
    """Why the last such call failed."""

    async def score_steps(self, task: Task, chains: Sequence[Chain]) -> list[list[Verdict]]:
        await self._roll_out([""])
        if (reference := self._reached.get("")) is None:
            why = NO_REFERENCE if "" in self._reached else self._failure
            return [[why] * len(chain.steps) for chain in chains]
        return await self.against(reference.key, chains)

    async def against(self, key: str, chains: Sequence[Chain]) -> list[list[Verdict]]:
        """A chain with no answer is not judged."""
        verdicts, wrong = [], {}
        for index, chain in enumerate(chains):
            answer = await self.writer.reader.read(chain.text, finished=not chain.truncated)
            verdicts.append([Verdict(1.0 if answer else None)] * len(chain.steps))
            if answer and not matches(answer.key, key):
                wrong[index] = chain
        for index, suspects in (await self._bisect(key, wrong)).items():
            count = len(chains[index].steps)
            verdicts[index] = wrong_at(suspects[0], count) if suspects else [self._failure] * count
        return verdicts

    async def _bisect(self, key: str, chains: dict[int, Chain]) -> dict[int, range]:
        """Halves each chain's suspect steps until one is left, or none if a call fails.

        All chains go in step, so that each halving is one wave of calls.
        """
        suspects = {index: range(len(chain.steps)) for index, chain in chains.items()}
        while halves := {index: len(own) // 2 for index, own in suspects.items() if len(own) > 1}:
            prefixes = {i: _prefix(chains[i], suspects[i][half]) for i, half in halves.items()}
            await self._roll_out([*prefixes.values()])
            for index, half in halves.items():
                if prefixes[index] not in self._reached:
                    suspects[index] = range(0)
                elif (answer := self._reached[prefixes[index]]) and matches(answer.key, key):
                    suspects[index] = suspects[index][half:]
                else:
                    suspects[index] = suspects[index][:half]
        return suspects

    async def _roll_out(self, prefixes: Sequence[str]) -> None:
        new = [prefix for prefix in dict.fromkeys(prefixes) if prefix not in self._reached]
        replies = await collect(self.writer.generator, [*map(self._request, new)])
        for prefix, reply in zip(new, replies, strict=True):
            if not isinstance(reply, Failure):
                text, finished = prefix + reply.text, not reply.truncated
                self._reached[prefix] = await self.writer.reader.read(text, finished=finished)
            elif not self._reached and isinstance(reply.error, BackendError):
                raise reply.error  # A model that has never replied is down, or set up wrong.
            else:
                self._failure = Verdict(None, str(reply.error))

    def _request(self, prefix: str) -> Request:
        prompts = self.writer.prompts
        room = verdict_limit(prompts.sampling.max_tokens, self.verdict_tokens)
        request = prompts.continuation("step_scoring", prefix, prompts.seed("rollout"))
        return replace(request, sampling=replace(request.sampling, temperature=0, max_tokens=room))


def _prefix(chain: Chain, steps: int) -> str:
    return "".join(step.text for step in chain.steps[:steps])
