"""A pool's samples in a model's place: read once, and then drawn by every order and strategy."""

from collections.abc import Sequence
from dataclasses import dataclass

from coficot.backends.adapters import UserScorer
from coficot.errors import InputError
from coficot.evaluation.data import PoolEntry, Sample
from coficot.method import steps
from coficot.records import Answer, Chain, Task, Verdict, estimate_tokens
from coficot.solver import Settings
from coficot.solver.answer_format import AnswerFormat


@dataclass(frozen=True, slots=True)
class RecordedQuestion:
    task: Task
    chains: tuple[Chain, ...]
    """With their scores."""
    gold_key: str
    estimated: int = 0
    """How many chains' tokens were estimated from their length."""
    uncounted: int = 0
    """How many have neither tokens nor text, and so cost nothing."""
    stated: int = 0
    """How many keep the answer that the pool states, although the settings say how to find one."""


async def read_question(
    entry: PoolEntry, settings: Settings, with_text: bool = False
) -> RecordedQuestion:
    """Cutting text into steps takes time, and only users' code needs `with_text`."""
    problem, samples, method, code = entry.problem, entry.samples, settings.method, settings.code
    asked = AnswerFormat.of(Task.ask(problem.question, method.kind or problem.kind), settings)
    kind, extract, reader = asked.kind, asked.extract, asked.reader
    gold_key = problem.answer and await reader.gold_key(problem.answer, *problem.aliases)
    if not gold_key:
        raise InputError(
            f"Question {problem.id!r:.60} has no gold answer that anything could match, so a "
            "replay cannot be graded; give it an 'answer', or remove its line."
        )
    keys = {text: await reader.key(text) for text in {s.answer for s in samples} if text}

    async def answer_of(sample: Sample) -> Answer | None:
        if not sample.has_answer_field:
            return await reader.read(sample.text or "")
        key = keys.get(sample.answer or "")
        return Answer(sample.answer, key) if sample.answer and key else None

    with_text |= "orm" in code
    chains = [
        Chain(
            id=f"0.{index}",
            steps=steps.to_steps(steps.split(sample.text or ""), ()) if with_text else (),
            answer=await answer_of(sample),
            tokens=estimate_tokens(sample.text or "") if sample.tokens is None else sample.tokens,
            logprob=sample.logprob,
            score=sample.score,
        )
        for index, sample in enumerate(samples)
    ]
    task = Task.ask(problem.question, kind)
    if orm := code.get("orm"):
        if any(sample.text is None for sample in samples):
            raise InputError(
                f"The scorer {orm} reads text, and question {problem.id!r:.60} has samples "
                "with none; replay a pool that keeps its samples' text, or leave out --orm."
            )
        reviews = await UserScorer(orm.value, orm.name).review("outcome_scoring", task, chains)
        chains = [c.with_score(v.score) for c, (v,) in zip(chains, reviews, strict=True)]
    unknown = [sample for sample in samples if sample.tokens is None]
    uncounted = sum(sample.text is None for sample in unknown)
    stated = sum(sample.has_answer_field for sample in samples) if extract else 0
    return RecordedQuestion(
        task, tuple(chains), gold_key, len(unknown) - uncounted, uncounted, stated
    )


class RecordedSampler:
    """Chains are written side by side at one speed, so the shortest of a wave ends first."""

    def __init__(self, order: Sequence[Chain]) -> None:
        self._order = order
        self._running: list[tuple[int, int]] = []
        """Each chain's end and index, the next to end last. Time is in tokens."""
        self._indices: dict[str, int] = {}
        self._now = self.tokens = self.waves = 0

    def start(self, indices: range) -> None:
        lengths = [self._order[index].tokens for index in indices]
        self._running += [(self._now + n, index) for n, index in zip(lengths, indices, strict=True)]
        self._running.sort(reverse=True)
        self.tokens += sum(lengths)
        self.waves += 1

    async def next(self) -> Chain | None:
        if not self._running:
            return None
        self._now, index = self._running.pop()
        chain = self._order[index]
        self._indices[chain.id] = index
        return chain

    def index(self, chain_id: str) -> int:
        return self._indices[chain_id]

    async def cancel(self) -> None:
        """A cancelled chain costs what it had written."""
        self.tokens -= sum(end - self._now for end, _ in self._running)
        self._running = [(end, index) for end, index in self._running if end == self._now]


class RecordedScorer:
    """It gives a chain's recorded score only when a strategy asks for it."""

    def __init__(self, verdicts: dict[str, Verdict]) -> None:
        self._verdicts = verdicts

    async def score_chains(self, task: Task, chains: Sequence[Chain]) -> list[Verdict]:
        return [self._verdicts[chain.id] for chain in chains]
