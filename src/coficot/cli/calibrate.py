"""`coficot calibrate`."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from coficot.cli import batch_options
from coficot.cli.options import JsonFlag, flag, takes_settings
from coficot.errors import InputError

if TYPE_CHECKING:
    from coficot.evaluation.calibration.all_fits import Calibration

_OPTIONS = (
    *("model", "panel", "base_url", "strategy", "k", "max_tokens", "temperature", "seed", "kind"),
    *("system_prompt", "reasoning_effort", "orm", "prm", "extract", "judge", "concurrency"),
)


@takes_settings(only=_OPTIONS)
def calibrate(
    source: Annotated[
        str,
        typer.Argument(
            metavar="DATASET|RUN",
            help="Questions with gold answers, as eval takes them, or the directory of a run.",
        ),
    ],
    out: Annotated[
        Path | None, flag("out", "DIR", "For the samples and the config. Run again, it resumes.")
    ] = None,
    loss: Annotated[
        float, flag("loss", "POINTS", "The accuracy that stopping early may give up.")
    ] = 0.5,
    limit: batch_options.Limit = None,
    sample: batch_options.Sample = None,
    cap_tokens: batch_options.CapTokens = None,
    cap_money: batch_options.CapMoney = None,
    question: batch_options.QuestionColumn = None,
    answer: batch_options.AnswerColumn = None,
    row_id: batch_options.IdColumn = None,
    choices: batch_options.ChoicesColumns = None,
    sheet: batch_options.Sheet = None,
    encoding: batch_options.Encoding = None,
    ray: batch_options.RayAddress = None,
    workers: batch_options.Workers = None,
    as_json: JsonFlag = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Fit a model's settings and probe, or a panel, to gold answers."""
    import asyncio

    from rich.console import Console

    from coficot.batch.database import has_store
    from coficot.batch.spending_cap import SpendingCap
    from coficot.batch.worker_pool import WorkerPool
    from coficot.evaluation.calibration import all_fits
    from coficot.evaluation.calibration.chain_sampling import sample_chains, uncalibrated
    from coficot.evaluation.calibration.inherited_settings import check_agreement
    from coficot.evaluation.calibration.labelled_questions import read_examples
    from coficot.evaluation.data import Columns, load_dataset
    from coficot.report.terminal.run_progress import RunProgress
    from coficot.solver import Settings

    if not 0 <= loss <= 100:
        raise InputError(f"--loss is {loss}; give points of accuracy, from 0 to 100.")
    errors, unfinished = Console(stderr=True), None
    columns = Columns(question, answer, row_id, choices, sheet, encoding)
    cap = SpendingCap(cap_tokens, cap_money)
    if has_store(Path(source)):
        if cap or columns != Columns() or {limit, sample, ray, workers} != {None}:
            raise InputError(
                f"{source} is a run, which is used as it stands; leave out the flags that choose "
                "questions, cap the sampling or use Ray."
            )
        out, data = out or Path(source), asyncio.run(read_examples(Path(source)))
        check_agreement(data, settings)
    else:
        seed = Settings.of({"seed": settings.get("seed", 0)}).method.seed
        dataset = load_dataset(source, columns, limit=limit, sample=sample, seed=seed)
        if out is None:
            raise InputError("Give --out DIR, where the samples and the config will be kept.")
        pool = WorkerPool.of(uncalibrated(settings), ray, workers)
        with RunProgress(errors) as progress:
            unfinished = asyncio.run(sample_chains(dataset, out, pool, cap, progress))
        try:
            data = asyncio.run(read_examples(out))
        except InputError as error:
            raise unfinished or error from None

    with errors.status("Fitting"):
        calibration = asyncio.run(all_fits.calibrate(data, out, settings, loss))
    print(calibration.to_json() if as_json else _as_text(calibration))
    if unfinished:
        raise unfinished


def _as_text(calibration: "Calibration") -> str:
    from coficot.report.sanitize import sanitize

    def wrapped(text: str) -> str:
        return textwrap.fill(text, 88, initial_indent="  ", subsequent_indent="  ")

    lines = [
        f"{calibration.model} on {calibration.dataset}: {calibration.questions:,} questions, "
        f"k = {calibration.k}",
        "Figures are in %, with 95% intervals, on questions that each fit had not seen.",
    ]
    for name, fit in calibration.fits.items():
        value = fit.settings.get(name)
        shown = f"{value:.4g}" if isinstance(value, float) else value
        lines += ["", f"{name} = {shown}" if fit.settings else f"{name}: not fitted"]
        lines.append(wrapped(fit.note))
        lines += [
            f"  {what:<42}{100 * e.value:6.1f}  ({100 * e.low:.1f} to {100 * e.high:.1f})"
            for what, e in fit.held_out.items()
        ]
    lines += ["", f"Use it with --config {calibration.config}"]
    return sanitize("\n".join(lines))
