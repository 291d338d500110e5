"""`coficot eval`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from coficot.cli import batch_options
from coficot.cli.options import JsonFlag, flag, takes_settings
from coficot.errors import InputError


@takes_settings()
def evaluate(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="DATASET...",
            help="A file, a folder, or gsm8k, svamp, math, mmlu, sat, arc or date.",
        ),
    ],
    out: Annotated[Path, flag("out", "DIR", "Where the run is kept. Run again, it resumes.")],
    preset: Annotated[
        str | None,
        flag(
            "preset",
            "NAME",
            "The strategies of table1, table2, table3, table5, table6, table8, table9, figure3, "
            "figure4, appendix-b, stopping or control.",
        ),
    ] = None,
    limit: batch_options.Limit = None,
    sample: batch_options.Sample = None,
    seeds: Annotated[int, flag("seeds", "N", "Repeat with N seeds, counting from --seed.")] = 1,
    cap_tokens: batch_options.CapTokens = None,
    cap_money: batch_options.CapMoney = None,
    question: batch_options.QuestionColumn = None,
    answer: batch_options.AnswerColumn = None,
    row_id: batch_options.IdColumn = None,
    choices: batch_options.ChoicesColumns = None,
    sheet: batch_options.Sheet = None,
    encoding: batch_options.Encoding = None,
    pool: Annotated[
        bool, typer.Option("--pool", help="Also write the samples as a pool, for replay.")
    ] = False,
    redo: batch_options.Redo = False,
    ray: batch_options.RayAddress = None,
    workers: batch_options.Workers = None,
    as_json: JsonFlag = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Compare strategies on a benchmark or a file of questions.

    Name several with commas, each with any settings of its own: --strategy paper,vote:k=120
    """
    import asyncio
    import json

    from rich.console import Console

    from coficot.batch.spending_cap import SpendingCap
    from coficot.batch.work import variants_of
    from coficot.batch.worker_pool import WorkerPool
    from coficot.cli.strategies import chosen_strategies
    from coficot.evaluation.data import Columns, load_dataset
    from coficot.evaluation.evaluate import evaluate
    from coficot.evaluation.summary import across_datasets
    from coficot.jobs.prompt import RowPrompt, find_column
    from coficot.jobs.settings import split_settings
    from coficot.report.terminal.run_progress import RunProgress
    from coficot.report.terminal.tables import show_summaries

    given: dict[str, Any] = {"cap_tokens": cap_tokens, "cap_money": cap_money, "ray": ray}
    given |= {
        "workers": workers,
        "gold": answer,
        "sheet": sheet,
        "encoding": encoding,
        "redo": redo or None,
    }
    job, settings = split_settings(settings | {n: v for n, v in given.items() if v is not None})
    named = settings.pop("strategy", None)
    worker_pool = WorkerPool.of(settings, job.ray, job.workers)
    shared = worker_pool.settings[0]
    variants = variants_of(shared, chosen_strategies(named, preset, shared.method.k), seeds)
    prompt = RowPrompt.of(job, shared) if job.prompt else None
    if prompt and question and not find_column(prompt.columns, question):
        raise InputError("The `prompt` names the question's columns; leave out --question-column.")
    if prompt:  # With a type of its own, columns such as `a` and `b` are no options.
        question, choices = prompt.columns[0], choices or ("" if shared.answer.declared else None)
    columns = Columns(question, job.gold, row_id, choices, job.sheet, job.encoding, prompt)
    seed = shared.method.seed
    datasets = [load_dataset(s, columns, limit=limit, sample=sample, seed=seed) for s in sources]
    cap = SpendingCap(job.cap_tokens, job.cap_money)
    with RunProgress(Console(stderr=True)) as progress:
        for name in job.given_besides("prompt", *given):
            progress.note(f"`{name}` is for `coficot run`, and does nothing here.")
        result = asyncio.run(
            evaluate(
                datasets, out, worker_pool, variants, cap, progress, export_pool=pool, redo=job.redo
            )
        )

    summaries = result.summaries
    if not as_json:
        show_summaries(summaries, Console())
        where = out / "*" if len(summaries) > 1 else result.directories[0]
        progress.say(f"Each answer is in {where / 'results.csv'}.")
    elif len(summaries) > 1:
        print(json.dumps(across_datasets(summaries), indent=2))
    else:
        print(summaries[0].to_json(indent=2))
    if result.error:
        raise result.error
