"""`coficot steps`."""

from pathlib import Path
from typing import Annotated, Any

import typer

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
    as_json: JsonFlag = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Measure how well a step scorer finds the first wrong step."""
    import json
    from dataclasses import asdict

    from rich.console import Console
    from rich.progress import Progress

    from coficot.backends.meter import Meter
    from coficot.evaluation.steps import figures, read_solutions, score_solutions
    from coficot.records import FREE
    from coficot.report.steps import show_steps
    from coficot.solver import Settings, Solver
    from coficot.solver.background import wait_for

    chosen, meter = Settings.of(settings), Meter(lambda event: None)
    scorer = chosen.models.prm
    if scorer in ("auto", "none"):
        raise InputError("Name the scorer with --prm: a reward model, self, confidence or probe.")
    solutions = read_solutions(file, sample, chosen.method.seed)
    with Solver(**settings) as solver, Progress(console=Console(stderr=True)) as progress:
        bar = progress.add_task("Scoring", total=len(solutions))
        verdicts = wait_for(
            score_solutions(solver, scorer, solutions, out, meter, lambda: progress.advance(bar))
        )
    scores = [[verdict.score for verdict in own] for own in verdicts]
    reasons = (v.critique for own in verdicts for v in own if v.score is None and v.critique)
    first_errors = [solution.first_error for solution in solutions]
    result = {
        "format": 1,
        "scorer": scorer,
        "solutions": len(solutions),
        "right": first_errors.count(None),
        "unscored": sum(all(score is None for score in own) for own in scores),
        "abstentions": [*dict.fromkeys(reasons)],
        "rules": figures(first_errors, scores, chosen.method.step_threshold),
        "charged": asdict(sum(meter.charged.roles.values(), FREE)),
    }
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        show_steps(result, Console())
