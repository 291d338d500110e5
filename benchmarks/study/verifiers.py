"""Step verifiers that need no reward model, on the GSM8K part of ProcessBench.

    python benchmarks/study/verifiers.py processbench-gsm8k.json --out runs/verifiers \\
      --probe runs/questions/tuning.jsonl runs/tuning
    python benchmarks/study/verifiers.py processbench-gsm8k.json --out runs/verifiers --test 200

The first compares them on the first 60 solutions of a seeded order. The second measures the best of
them on later solutions, leaving out those that share a question with the 60.
"""

import argparse
import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean

from markdown import table
from step_probe import StepStates, fit_step_probe
from stored import QuestionCalls

from coficot import Solver
from coficot.backends.ledger import Ledger
from coficot.batch.store import Store, open_store
from coficot.evaluation.steps import figures, read_solutions
from coficot.evaluation.steps.solutions import Solution
from coficot.method.protocols import StepScorer
from coficot.method.rollouts import RolloutVerifier
from coficot.method.sampling import ChainWriter
from coficot.method.verifier import CritiqueVerifier, LogitVerifier
from coficot.records import FREE, Usage, Verdict
from coficot.solver.question_runner import QuestionRunner
from coficot.solver.solver import prepare

CONFIG = Path(__file__).with_name("smollm3.toml")
TUNING = 60
AT_ONCE = 40
BEST = "rollouts"
RULES = {"first under 0.5": "0.5", "first under a fitted threshold": "Fitted"}

Judged = tuple[Sequence[Verdict], Usage]
Judge = Callable[[QuestionRunner, Solution], Awaitable[Judged]]
MakeScorer = Callable[[ChainWriter], StepScorer]

SCORERS: dict[str, MakeScorer] = {
    "rollouts": RolloutVerifier,
    "self": lambda writer: LogitVerifier(writer.generator, writer.prompts),
    "critique": lambda writer: CritiqueVerifier(writer.generator, writer.prompts),
}


async def by_scorer(
    make: MakeScorer, store: Store, question: QuestionRunner, solution: Solution
) -> Judged:
    ledger = Ledger(store=QuestionCalls(store, solution.key))
    scorer = make(question.writer(question.models.writer, ledger))
    (verdicts,) = await scorer.score_steps(solution.task, [solution.chain])
    assert not ledger.failed
    return verdicts, sum(ledger.attributed.roles.values(), FREE)


async def rows(
    name: str, judge: Judge, solver: Solver, solutions: Sequence[Solution]
) -> list[list[str]]:
    seats = asyncio.Semaphore(AT_ONCE)

    async def score(solution: Solution) -> tuple[list[float | None], Usage]:
        async with seats:
            verdicts, usage = await judge(prepare(solver, solution.task, {}), solution)
        return [verdict.score for verdict in verdicts], usage

    scores, usage = zip(*await asyncio.gather(*map(score, solutions)), strict=True)
    by_rule = figures([solution.first_error for solution in solutions], scores, 0.5)
    is_graded = len({score for own in scores for score in own} - {0, 1, None}) > 0
    return [
        [
            name,
            RULES[rule] if is_graded else "",
            f"{100 * own['located']:.1f}",
            f"{100 * own['passed']:.1f}",
            "{:.1f} ({:.1f} to {:.1f})".format(*(100 * n for n in (own["f1"], *own["interval"]))),
            str(sum(all(score is None for score in row) for row in scores)),
            f"{fmean(cost.completion_tokens for cost in usage):,.0f}",
            f"{fmean(cost.prompt_tokens for cost in usage):,.0f}",
        ]
        for rule, own in by_rule.items()
        if rule in [*RULES][: 1 + is_graded]
    ]


async def study(args: argparse.Namespace) -> None:
    everything = read_solutions(args.file, None, 0)
    solutions = everything[:TUNING]
    if args.test:
        seen = {solution.question for solution in solutions}
        solutions = [own for own in everything if own.question not in seen][: args.test]
    with open_store(args.out) as store:
        async with Solver(config=CONFIG) as solver:
            found = []
            for name in [BEST] if args.test else SCORERS:
                judge = partial(by_scorer, SCORERS[name], store)
                found.append(await rows(name, judge, solver, solutions))
            if args.probe:
                states = StepStates(args.out / "states")
                probe = await fit_step_probe(solver, store, states, *args.probe)
                found.append(await rows("probe", probe.judge, solver, solutions))
    right = sum(solution.first_error is None for solution in solutions)
    table(
        f"{len(solutions) - right} wrong and {right} right solutions",
        [
            *("Verifier", "Threshold", "Wrong located", "Right passed"),
            *("F1", "No verdict", "Written", "Read"),
        ],
        (row for own in found for row in own),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument(
        "--probe", type=Path, nargs=2, metavar=("QUESTIONS", "RUN"), help="fit one on these chains"
    )
    parser.add_argument("--test", type=int, metavar="N")
    parser.add_argument("--out", type=Path, required=True)
    asyncio.run(study(parser.parse_args()))


if __name__ == "__main__":
    main()
