"""A probe on SmolLM3's hidden states, fitted on steps that rollouts have labelled.

The chains are those that SmolLM2-1.7B wrote for the tuning questions, since it errs more often, and
a verifier must read other models' text. A step is labelled wrong if SmolLM3, going on from it, no
longer reaches the gold answer.
"""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
from stored import QuestionCalls

from coficot import Solver
from coficot.backends.ledger import Ledger
from coficot.backends.local import DEFAULT_MODEL, LocalGenerator, LocalSettings, Projection
from coficot.batch.store import Store, open_store
from coficot.batch.work import digest
from coficot.evaluation.calibration.logistic_regression import Array, fit, sigmoid
from coficot.evaluation.calibration.probe_fit import C
from coficot.evaluation.data import load_dataset
from coficot.evaluation.grading import EvalQuestion, questions_of
from coficot.evaluation.steps.solutions import Solution
from coficot.method import steps
from coficot.method.prompts import PromptBuilder, assistant
from coficot.method.rollouts import RolloutVerifier
from coficot.method.sampling import collect
from coficot.records import Chain, Completion, Sampling, Step, TeacherForcing, Usage, Verdict
from coficot.solver import Settings
from coficot.solver.question_runner import QuestionRunner
from coficot.solver.solver import prepare

LAYERS = (18, 24, 30)
QUESTIONS, CHAINS = 29, 4
AT_ONCE = 8


@dataclass
class StepStates:
    """Each step's mean state, kept in a folder so that the study resumes."""

    folder: Path
    model: LocalGenerator = field(
        default_factory=lambda: LocalGenerator(
            DEFAULT_MODEL, LocalSettings(precision="int7"), Projection(LAYERS)
        )
    )

    async def of(self, prompts: PromptBuilder, chain: Chain) -> tuple[Array, int]:
        """With the number of tokens read."""
        path = self.folder / f"{digest(prompts.task.question, chain.text)}.npz"
        if not path.exists():
            messages = (*prompts.problem, assistant(chain.text))
            request = TeacherForcing("step_scoring", messages, Sampling(), 0)
            (reply,) = await collect(self.model, [request])
            assert isinstance(reply, Completion)
            states = self.model.take_states(request).astype(np.float32)
            parts = steps.to_steps([step.text for step in chain.steps], reply.tokens)
            edges = accumulate((part.tokens for part in parts), initial=0)
            means = [states[start : max(end, start + 1)].mean(0) for start, end in pairwise(edges)]
            self.folder.mkdir(exist_ok=True)
            np.savez(path, means=means, read=reply.prompt_tokens + reply.completion_tokens)
        with np.load(path) as kept:
            return kept["means"], int(kept["read"])


@dataclass(frozen=True)
class StepProbe:
    states: StepStates
    weights: Array
    bias: float

    async def judge(
        self, question: QuestionRunner, solution: Solution
    ) -> tuple[list[Verdict], Usage]:
        means, read = await self.states.of(question.prompts, solution.chain)
        scores = sigmoid(means @ self.weights + self.bias)
        return [Verdict(float(score)) for score in scores], Usage(prompt_tokens=read)


def stored_chains(store: Store, question: str) -> list[Chain]:
    replies = (json.loads(value) for _, value in sorted(store.replies(question).items()))
    whole = (r["text"] for r in replies if r["text"].startswith("Step 1") and not r["truncated"])
    texts = [text for text in dict.fromkeys(whole) if "Step 2" in text][:CHAINS]
    return [Chain("0.0", tuple(map(Step, steps.split(text)))) for text in texts]


async def fit_step_probe(
    solver: Solver, store: Store, states: StepStates, questions: Path, chains: Path
) -> StepProbe:
    items = await questions_of(load_dataset(questions, limit=QUESTIONS), Settings.of({}))
    with open_store(chains) as written:
        by_item = [stored_chains(written, item.problem.question) for item in items]
    seats, ledgers = asyncio.Semaphore(AT_ONCE), []

    async def labelled(item: EvalQuestion, own: Sequence[Chain]) -> list[tuple[Array, bool]]:
        question = prepare(solver, item.task, {})
        ledgers.append(ledger := Ledger(store=QuestionCalls(store, item.problem.question)))
        verifier = RolloutVerifier(question.writer(question.models.writer, ledger))
        assert item.gold_key
        async with seats:
            read = await asyncio.gather(*(states.of(question.prompts, chain) for chain in own))
            verdicts = await verifier.against(item.gold_key, own)
        return [
            (mean, verdict.score == 1)
            for (means, _), judged in zip(read, verdicts, strict=True)
            if judged[0].score is not None
            for mean, verdict in zip(means, judged, strict=True)
        ]

    rows = [row for own in await asyncio.gather(*map(labelled, items, by_item)) for row in own]
    features, right = np.stack([mean for mean, _ in rows]), np.array([ok for _, ok in rows], float)
    spent = sum(ledger.attributed.bill.completion_tokens for ledger in ledgers)
    print(
        f"The probe is fitted on {len(rows)} steps of {sum(map(len, by_item))} chains. "
        f"{len(rows) - right.sum():.0f} are wrong, by rollouts that wrote {spent:,} tokens.\n"
    )
    centre, scale = features.mean(0), features.std(0) + 1e-6
    weights, bias = fit((features - centre) / scale, right, C)
    return StepProbe(states, weights / scale, bias - float(weights / scale @ centre))
