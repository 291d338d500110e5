"""A pool's samples in a model's place: read once, and then drawn by every order and strategy."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from coficot.backends.adapters import UserScorer
from coficot.errors import InputError
from coficot.evaluation.data import PoolEntry, Sample
from coficot.method import steps
from coficot.method.panel import Panel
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

    @property
    def sources(self) -> set[str]:
        return {chain.source for chain in self.chains if chain.source}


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
            source=sample.source,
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

    def __init__(
        self, orders: Mapping[str | None, Sequence[Chain]], panel: Panel | None = None
    ) -> None:
        """`orders` has each member's chains in the order of drawing, or without a panel all the
        chains under `None`."""
        self._orders, self._panel = orders, panel
        self._running: list[tuple[int, int, Chain]] = []
        """Each chain after its end and its index, the next to end last."""
        self._indices: dict[str, int] = {}
        self.now = 0
        """The time, in tokens."""
        self.waves = 0
        self.tokens: dict[str | None, int] = defaultdict(int)
        """Written, by member."""
        self.prompts: dict[str | None, int] = defaultdict(int)
        """Calls that paid for the prompt, by member."""

    def start(self, indices: range, separately: bool = False) -> None:
        now, tokens, sources = self.now, self.tokens, []
        chains = (
            map(self._draw, indices)
            if self._panel
            else self._orders[None][indices.start : indices.stop]
        )
        for index, chain in enumerate(chains, indices.start):
            self._running.append((now + chain.tokens, index, chain))
            self._indices[chain.id] = index
            tokens[chain.source] += chain.tokens
            sources.append(chain.source)
        self._running.sort(reverse=True)
        for source in sources if separately else set(sources):
            self.prompts[source] += 1
        self.waves += 1

    async def next(self) -> Chain | None:
        if not self._running:
            return None
        self.now, _, chain = self._running.pop()
        if self._panel:
            self._panel.record(chain)
        return chain

    def index(self, chain_id: str) -> int:
        return self._indices[chain_id]

    async def cancel(self) -> None:
        """A cancelled chain costs what it had written."""
        for end, _, chain in self._running:
            self.tokens[chain.source] -= end - self.now
        self._running = [running for running in self._running if running[0] == self.now]

    def _draw(self, index: int) -> Chain:
        assert self._panel
        turn = self._panel.next_turn(index)
        assert turn, "k is at most the number of the members' samples"
        chain, weight = self._orders[turn.member.name][turn.number], turn.member.weight
        return chain if weight == chain.weight else replace(chain, weight=weight)


class RecordedScorer:
    """It gives a chain's recorded score only when a strategy asks for it."""

    def __init__(self, verdicts: dict[str, Verdict]) -> None:
        self._verdicts = verdicts

    async def score_chains(self, task: Task, chains: Sequence[Chain]) -> list[Verdict]:
        return [self._verdicts[chain.id] for chain in chains]
