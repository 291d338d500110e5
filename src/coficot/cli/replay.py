"""`coficot replay`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from coficot.cli import batch_options
from coficot.cli.options import JsonFlag, flag, takes_settings
from coficot.errors import InputError

MOST_SHUFFLES = 100_000


@takes_settings(
    only=("strategy", "panel", "k", "effort", "spare", "seed", "kind", "orm", "extract")
)
def replay(
    pool: Annotated[
        Path, typer.Argument(metavar="POOL", help="Recorded samples, as eval --pool writes them.")
    ],
    shuffles: Annotated[
        int, flag("shuffles", "N", "Average over N seeded orders. 0 keeps the recorded order.")
    ] = 0,
    limit: Annotated[int | None, flag("limit", "N", "Only the first N questions.")] = None,
    prompt_tokens: Annotated[
        int | None, flag("prompt-tokens", "N", "Suppose that each prompt is this long.")
    ] = None,
    encoding: batch_options.Encoding = None,
    as_json: JsonFlag = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Compare strategies on recorded samples, with no model.

    Name several with commas, each with any settings of its own: --strategy vote,adaptive:effort=low
    """
    import asyncio
    import json
    from itertools import islice

    from rich.console import Console

    from coficot.batch.work import variants_of
    from coficot.cli.strategies import chosen_strategies
    from coficot.evaluation.data import read_pool
    from coficot.evaluation.replay import ReplaySettings, StrategyComparison, read_question
    from coficot.report.terminal.tables import show_replay
    from coficot.solver import Settings
    from coficot.solver.user_code import errors_explained

    if not 0 <= shuffles <= MOST_SHUFFLES:
        raise InputError(f"--shuffles is {shuffles}; give a number from 0 to {MOST_SHUFFLES:,}.")
    if limit is not None and limit < 1:
        raise InputError(f"--limit is {limit}; give 1 or more.")
    if prompt_tokens is not None and not 0 <= prompt_tokens <= 10**9:
        raise InputError(f"--prompt-tokens is {prompt_tokens}; give a number from 0 to a billion.")
    strategies = chosen_strategies(settings.pop("strategy", None))
    shared = Settings.of(settings)
    own = {
        arm.label: shared.override(arm.changes) for arm in variants_of(shared, strategies, seeds=1)
    }
    compared = {label: ReplaySettings.of(each, prompt_tokens) for label, each in own.items()}
    comparison = StrategyComparison(compared, shuffles, shared.method.seed, with_confidence=False)
    code = [named for each in own.values() for named in each.code.values()]

    async def play() -> None:
        with Console(stderr=True).status("Replaying") as status:
            for entry in islice(read_pool(pool, encoding), limit):
                await comparison.add(await read_question(entry, shared, with_text=bool(code)))
                status.update(f"Replayed {comparison.questions:,} questions")
                await asyncio.sleep(0)  # Or Ctrl-C would wait for the whole pool.

    with errors_explained(code):
        asyncio.run(play())
    if as_json:
        print(json.dumps(comparison.result(), indent=2))
    else:
        show_replay(pool.name, comparison.result(), Console())
