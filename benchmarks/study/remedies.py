"""Why repair loses, and what might cure it, chain by chain on the tuning questions.

    python benchmarks/study/remedies.py runs/questions/tuning.jsonl --out runs/tuning

Of each question's four chains, the two that the probe ranks lowest get every treatment once.
"""

import argparse
import asyncio
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from markdown import table
from stored import QuestionCalls
from trials import FRESH, Trial, show_chains

from coficot import Run, Solver
from coficot.backends.ledger import Ledger
from coficot.batch.store import Store, open_store
from coficot.evaluation.data import load_dataset
from coficot.evaluation.grading import EvalQuestion, questions_of
from coficot.method.flagging import Flagging, Flaw, first_bad_step, weakest_step
from coficot.method.protocols import StepScorer
from coficot.method.refiners import Repair, Resample
from coficot.method.sampling import ModelSampler
from coficot.method.scoring import Scorers
from coficot.method.state import RunState
from coficot.method.token_scorers import ProbeScorer, TokenConfidence
from coficot.method.voting import ranked
from coficot.records import FREE, Chain, Usage
from coficot.solver import Settings
from coficot.solver.solver import models_of, prepare

LABELS = Path(__file__).with_name("first_errors.json")
STUDY = Path(__file__).with_name("study.toml")
FLAGGED = 2
AT_ONCE = 20
POINTED = (
    "It is the least certain step. Read the question again: check that the step uses the right "
    "numbers and the right operation, and do its arithmetic again."
)


@dataclass(frozen=True)
class Suspect:
    """A flagged chain, with each scorer's step scores."""

    by_probe: Chain
    by_confidence: Chain
    by_self: Chain
    checking: Usage
    """What `by_self` cost. The other scores are free."""
    first_error: int | None
    """Model-labelled. `None` for a right chain."""


def least_confident_step(suspect: Suspect) -> int | None:
    return weakest_step(suspect.by_confidence)


def least_approved_step(suspect: Suspect) -> int | None:
    return weakest_step(suspect.by_self)


def first_doubtful_step(chain: Chain) -> int | None:
    """A flag that is too early wastes a few tokens, but one that is too late wastes them all."""
    return first_bad_step(chain, fmean(s.score for s in chain.steps if s.score is not None))


@dataclass(frozen=True)
class Treatment:
    locate: Callable[[Suspect], int | None] | None
    """`None` for a fresh chain."""
    feedback: bool = True
    wording: str | None = None


REMEDIES = {
    FRESH: Treatment(None),
    "repair, flagged by confidence": Treatment(least_confident_step),
    "repair, flagged by the probe": Treatment(lambda s: weakest_step(s.by_probe)),
    "repair, flagged by self": Treatment(least_approved_step),
    "the probe, an earlier flag": Treatment(lambda s: first_doubtful_step(s.by_probe)),
    "confidence, pointed feedback": Treatment(least_confident_step, wording=POINTED),
    "confidence, the step hidden": Treatment(least_confident_step, feedback=False),
    "self, the step hidden": Treatment(least_approved_step, feedback=False),
}
CEILINGS = {
    "repair at the first error": Treatment(lambda s: s.first_error),
    "the same, with it hidden": Treatment(lambda s: s.first_error, feedback=False),
}
TREATMENTS = REMEDIES | CEILINGS


@dataclass(frozen=True)
class Case:
    suspect: Suspect
    trials: dict[str, Trial]

    @property
    def is_wrong(self) -> bool:
        return not self.trials[FRESH].is_right(self.suspect.by_probe)


def empty_run(solver: Solver, item: EvalQuestion, ledger: Ledger, **settings: object) -> Run:
    question = prepare(solver, item.task, settings)
    writer = question.writer(question.models.writer, ledger)
    scorers = Scorers(item.task, None, None)
    return Run(RunState(k=0), question.prompts, ModelSampler(writer), scorers, writer=writer)


async def treat(
    solver: Solver,
    store: QuestionCalls,
    item: EvalQuestion,
    suspect: Suspect,
    how: Treatment,
    turn: int,
) -> Trial:
    """`turn` sets the seeds, so treatments that ask the same thing get the same reply."""
    prompts = {"prompts": {"feedback_weakest": how.wording}} if how.wording else {}
    ledger = Ledger(store=store)
    run = empty_run(solver, item, ledger, **prompts)
    parent, children = suspect.by_probe, []
    if how.locate is None:
        children = await Resample().treat(run, [Flaw(parent, 0)], turn)
    elif (index := how.locate(suspect)) is not None:
        flagged = Flagging(weakest_share=1).flaw_at(run, parent, index)
        flaw = flagged if how.feedback else Flaw(parent, index)
        children = await Repair().treat(run, [flaw], turn)
    assert item.gold_key
    usage = ledger.attributed.roles.get("repair", FREE)
    if how.locate is least_approved_step:
        usage += suspect.checking
    return Trial(item.gold_key, [(parent, children[0] if children else parent)], usage)


async def suspects_of(solver: Solver, store: QuestionCalls, item: EvalQuestion) -> list[Suspect]:
    question = prepare(solver, item.task, {"strategy": "weighted-vote"})
    trace = await question.answer(Ledger(store=store))
    labels = json.loads(LABELS.read_text())["first_errors"].get(item.problem.id, {})
    probe = models_of(solver).probe
    assert probe

    async def scored(chain: Chain, scorer: StepScorer) -> Chain:
        (verdicts,) = await scorer.score_steps(item.task, [chain])
        judged = zip(chain.steps, verdicts, strict=True)
        return replace(chain, steps=tuple(replace(s, score=v.score) for s, v in judged))

    async def suspect(chain: Chain) -> Suspect:
        ledger = Ledger(store=store)
        return Suspect(
            await scored(chain, ProbeScorer(probe.bias)),
            await scored(chain, TokenConfidence()),
            await scored(chain, await question.scorer("prm", "self", ledger)),
            ledger.attributed.roles["step_scoring"],
            labels.get(chain.id),
        )

    return [await suspect(chain) for chain in ranked(trace.chains)[-FLAGGED:]]


async def cases_of(solver: Solver, writer: Store, item: EvalQuestion) -> list[Case]:
    store = QuestionCalls(writer, item.problem.question)

    async def case(turn: int, suspect: Suspect) -> Case:
        # One at a time, so that no two treatments pay for the same call.
        trials = {}
        for name, how in TREATMENTS.items():
            trials[name] = await treat(solver, store, item, suspect, how, turn)
        return Case(suspect, trials)

    suspects = await suspects_of(solver, store, item)
    return await asyncio.gather(*(case(turn, s) for turn, s in enumerate(suspects, 1)))


def by_question(questions: Sequence[Sequence[Case]], name: str) -> list[Trial]:
    joined = []
    for trials in ([case.trials[name] for case in cases] for cases in questions if cases):
        usage: Usage = sum((trial.usage for trial in trials), FREE)
        joined.append(replace(trials[0], pairs=[p for t in trials for p in t.pairs], usage=usage))
    return joined


def show_flags(cases: Sequence[Case]) -> None:
    def row(name: str) -> list[str]:
        locate, places = TREATMENTS[name].locate, {-1: [], 0: [], 1: []}
        assert locate
        for case in cases:
            flag, error = locate(case.suspect), case.suspect.first_error
            if flag is not None and error is not None:
                places[(flag > error) - (flag < error)].append(case.trials[name].flips(False, True))
        return [name, *(f"{sum(fixed)} of {len(fixed)}" for fixed in places.values())]

    names = [name for name, how in REMEDIES.items() if how.locate]
    header = ["Treatment", "Before the first error", "At it", "After it"]
    table("Wrong chains put right, by where the flag fell", header, map(row, names))


async def study(file: Path, limit: int, out: Path) -> None:
    items, seats = (
        await questions_of(load_dataset(file, limit=limit), Settings.of({})),
        asyncio.Semaphore(AT_ONCE),
    )
    with open_store(out) as writer:
        async with Solver(config=STUDY, k=4) as solver:

            async def in_turn(item: EvalQuestion) -> list[Case]:
                async with seats:
                    return await cases_of(solver, writer, item)

            questions = await asyncio.gather(*map(in_turn, items))
    wrong = [[case for case in cases if case.is_wrong] for cases in questions]
    if any(case.suspect.first_error is None for cases in wrong for case in cases):
        raise SystemExit(f"Some wrong chain has no label in {LABELS.name}.")
    show_chains({name: by_question(questions, name) for name in REMEDIES})
    show_chains({name: by_question(wrong, name) for name in (FRESH, *CEILINGS)})
    show_flags([case for cases in wrong for case in cases])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--limit", type=int, default=29)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    asyncio.run(study(args.questions, args.limit, args.out))


if __name__ == "__main__":
    main()
