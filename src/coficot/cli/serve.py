"""`coficot serve`."""

import os
from typing import Annotated, Any

import typer

from coficot.cli.options import takes_settings
from coficot.errors import needs_extra


def _option(metavar: str, text: str, **bounds: Any) -> Any:
    return typer.Option(metavar=metavar, help=text, **bounds)


@takes_settings()
def serve(
    host: Annotated[
        str, _option("ADDRESS", "Any but loopback needs COFICOT_API_KEY or --no-key.")
    ] = "127.0.0.1",
    port: Annotated[int, _option("N", "0 takes a free one.", min=0, max=65535)] = 8100,
    no_key: Annotated[
        bool, typer.Option("--no-key", help="Serve anyone who can reach --host.")
    ] = False,
    max_body_mb: Annotated[int, _option("N", "The largest request, in MiB.", min=1)] = 20,
    max_requests: Annotated[int, _option("N", "Running and queued together.", min=1)] = 512,
    tokens_per_hour: Annotated[
        int, _option("N", "Prompt and completion tokens, over all requests.", min=1)
    ] = 100_000_000,
    log_prompts: Annotated[
        bool, typer.Option("--log-prompts", help="Put each question in its log line.")
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Begin the log with the address, for programs.")
    ] = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Serve an OpenAI-compatible endpoint. --k and the budgets cap what a request may ask for."""
    from coficot.solver import Settings, Solver

    Settings.of(settings)  # Or a setting called `config` would pass for the constructor's own.
    with needs_extra("server", "Serving"):
        from coficot.server.admission import ServeOptions
        from coficot.server.startup import KEY_VARIABLE, run

    key = os.environ.get(KEY_VARIABLE, "").strip() or None
    options = ServeOptions(max_body_mb, max_requests, tokens_per_hour, key, no_key, log_prompts)
    run(Solver(**settings), host, port, options, as_json)
