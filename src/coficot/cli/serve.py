"""`coficot serve`."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from coficot.cli.options import takes_settings
from coficot.errors import needs_extra


def _option(metavar: str, text: str, **bounds: Any) -> Any:
    return typer.Option(metavar=metavar, help=text, **bounds)


@takes_settings()
def serve(
    host: Annotated[
        str, _option("ADDRESS", "Any but loopback needs COFICOT_API_KEY, --keys or --no-key.")
    ] = "127.0.0.1",
    port: Annotated[int, _option("N", "0 takes a free one.", min=0, max=65535)] = 8100,
    models: Annotated[
        str, _option("A,B", "The models that a request may name. Any other is a 404.")
    ] = "",
    profiles: Annotated[
        Path | None, _option("FILE.toml", "Named tables of settings, which clients pick as models.")
    ] = None,
    allow_fields: Annotated[str, _option("X,Y", "Further request fields to hand on.")] = "",
    keys: Annotated[
        Path | None, _option("FILE.toml", "Named callers, each with a key and a quota.")
    ] = None,
    allow_origins: Annotated[str, _option("URL,URL", "Sites whose pages may call.")] = "",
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
    trace_store: Annotated[
        Path | None, _option("FILE", "Keep the latest requests here, prompts and all.")
    ] = None,
    trace_store_mb: Annotated[int, _option("N", "That file's size limit, in MiB.", min=1)] = 100,
    otel: Annotated[
        bool, typer.Option("--otel", help="Send OpenTelemetry spans, as the OTEL_ variables say.")
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Begin the log with the address, for programs.")
    ] = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Serve OpenAI's and Anthropic's clients. --k and the budgets cap what a request asks for."""
    from coficot.jobs.settings import split_settings
    from coficot.solver import Solver
    from coficot.solver.config_file import read_tables

    if names := _listed(models):
        settings.setdefault("model", names[0])
    job, settings = split_settings(settings)
    with needs_extra("server", "Serving"):
        from coficot.server.options import KEY_VARIABLE, ServeOptions, read_callers
        from coficot.server.startup import run

    options = ServeOptions(
        max_body_mb,
        max_requests,
        tokens_per_hour,
        key=os.environ.get(KEY_VARIABLE, "").strip() or None,
        no_key=no_key,
        log_prompts=log_prompts,
        callers=read_callers(keys) if keys else (),
        keys_file=keys,
        origins=tuple(origin.rstrip("/").lower() for origin in _listed(allow_origins)),
        models=names,
        profiles=read_tables(profiles) if profiles else {},
        job=job,
        allow_fields=frozenset(_listed(allow_fields)),
        trace_store=trace_store,
        trace_store_mb=trace_store_mb,
        otel=otel,
    )
    run(Solver(**settings), host, port, options, as_json)


def _listed(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))
