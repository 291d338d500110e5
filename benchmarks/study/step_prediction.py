"""Fit Eq. 8's tertiles on training questions, and see whether Eq. 7 follows the chains' lengths.

    python benchmarks/study/step_prediction.py runs/questions/tuning.jsonl runs/smollm3 \
        --out runs/prediction

The second argument is a finished run of `vote`, whose questions are the test.
"""

import argparse
import asyncio
import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
from markdown import share, table
from stored import solve_all
from strategies import finished

from coficot import Run, Solver, Task
from coficot.batch.store import open_store
from coficot.evaluation.statistics import quantile
from coficot.strategies import DifficultyClassifier

CONFIG = Path(__file__).with_name("smollm3.toml")
RESAMPLES = 5000


async def predictions(questions: Sequence[str], out: Path) -> dict[str, int | None]:
    predicted = {}

    async def predict(run: Run) -> None:
        predicted[run.question] = await DifficultyClassifier().predict_steps(run)

    with open_store(out) as store:
        async with Solver(config=CONFIG, strategy=predict) as solver:
            await solve_all(solver, store, [Task.ask(text, "number") for text in questions], 8)
    return predicted


def rank_correlation(one: Sequence[float], other: Sequence[float]) -> str:
    """Spearman's, with a bootstrap interval."""

    def ranks(values: np.ndarray) -> np.ndarray:
        return np.sign(values[:, None] - values).sum(axis=1)

    def spearman(pairs: np.ndarray) -> float:
        return np.corrcoef(ranks(pairs[:, 0]), ranks(pairs[:, 1]))[0, 1]

    pairs, draw = np.column_stack([one, other]), np.random.default_rng(0).choice
    resampled = [spearman(draw(pairs, len(pairs))) for _ in range(RESAMPLES)]
    low, high = np.quantile(resampled, [0.025, 0.975])
    return f"{spearman(pairs):.2f} ({low:.2f} to {high:.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("training", type=Path)
    parser.add_argument("run", type=Path)
    parser.add_argument("--limit", type=int, default=90, help="training questions")
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    lines = args.training.read_text(encoding="utf-8").splitlines()[: args.limit]
    training = [json.loads(line)["question"] for line in lines]
    chains = {r.problem.question: r.trace.chains for r in finished(args.run)["vote"] if r.trace}
    right = {r.problem.question: bool(r.correct) for r in finished(args.run)["cot"]}
    predicted = asyncio.run(predictions([*training, *chains], args.out))

    counts = Counter[float](steps for text in training if (steps := predicted[text]))
    cuts = (int(quantile(counts, 1 / 3)), int(quantile(counts, 2 / 3)))
    print(f"Predicted on {len(training)} training questions: {dict(sorted(counts.items()))}\n")
    tested = [text for text in chains if predicted[text]]
    steps = {text: fmean(len(chain.steps) for chain in chains[text]) for text in tested}
    tokens = {text: fmean(chain.tokens for chain in chains[text]) for text in tested}
    label = DifficultyClassifier(step_cuts=cuts).complexity_label

    def row(name: str) -> list[str]:
        if not (own := [text for text in tested if label(predicted[text]) == name]):
            return [name, "0", "", "", ""]
        lengths = f"{fmean(map(steps.get, own)):.1f}", f"{fmean(map(tokens.get, own)):.0f}"
        return [name, str(len(own)), *lengths, share(map(right.get, own))]

    table(
        f"{len(tested)} of {len(chains)} test questions got a prediction; the tertiles are {cuts}",
        ["Label", "Questions", "Steps a chain", "Tokens a chain", "One chain is right"],
        map(row, ("easy", "medium", "hard")),
    )
    guesses = [predicted[text] for text in tested]
    rivals = {"The prediction": guesses, "The question's length": [*map(len, tested)]}
    table(
        "Rank correlation with the chains' lengths",
        ["Of", "In steps", "In tokens"],
        (
            [name, *(rank_correlation(own, [*real.values()]) for real in (steps, tokens))]
            for name, own in rivals.items()
        ),
    )


if __name__ == "__main__":
    main()
