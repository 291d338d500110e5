"""`coficot steps`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from coficot.cli import batch_options
from coficot.cli.options import JsonFlag, flag, takes_settings
from coficot.errors import InputError

_OPTIONS = ("model", "base_url", "prm", "judge", "max_tokens", "seed", "concurrency")


@takes_settings(only=_OPTIONS)
def steps(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Labelled solutions, in ProcessBench's format.")
    ],
    out: Annotated[Path, flag("out", "DIR", "Where replies are kept, to resume from.")],
    sample: Annotated[int | None, flag("sample", "N", "Only N solutions, by the seed.")] = None,
    encoding: batch_options.Encoding = None,
    cap_tokens: batch_options.CapTokens = None,
    cap_money: batch_options.CapMoney = None,
    ray: batch_options.RayAddress = None,
    workers: batch_options.Workers = None,
    as_json: JsonFlag = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Measure how well a step scorer finds the first wrong step."""
    import asyncio
    import json
    from dataclasses import asdict

    from rich.console import Console

    from coficot.batch.spending_cap import SpendingCap
    from coficot.batch.worker_pool import WorkerPool
    from coficot.evaluation.steps import figures, read_solutions, score_solutions
    from coficot.evaluation.steps.scoring import scorer_name
    from coficot.method.flagging import Flagging
    from coficot.records import FREE
    from coficot.report.terminal.run_progress import RunProgress
    from coficot.report.terminal.tables import show_steps

    pool, cap = WorkerPool.of(settings, ray, workers), SpendingCap(cap_tokens, cap_money)
    chosen = pool.settings[0]
    scorer = scorer_name(chosen)
    if scorer in ("auto", "none"):
        raise InputError(
            "Name the scorer with --prm: a reward model, rollouts, self, confidence or probe."
        )
    solutions = read_solutions(file, sample, chosen.method.seed, encoding)
    with RunProgress(Console(stderr=True)) as progress:
        scored = asyncio.run(score_solutions(file.stem, solutions, out, pool, cap, progress))
    verdicts = [own.verdicts for own in scored]
    scores = [[verdict.score for verdict in own] for own in verdicts]
    reasons = (v.critique for own in verdicts for v in own if v.score is None and v.critique)
    first_errors = [solution.first_error for solution in solutions]
    threshold = chosen.strategy.given.get("step_threshold", Flagging.threshold)
    result = {
        "format": 1,
        "scorer": scorer,
        "solutions": len(solutions),
        "right": first_errors.count(None),
        "unscored": sum(all(score is None for score in own) for own in scores),
        "abstentions": [*dict.fromkeys(reasons)],
        "rules": figures(first_errors, scores, threshold),
        "charged": asdict(sum((own.charged for own in scored), FREE)),
    }
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        show_steps(result, Console())
