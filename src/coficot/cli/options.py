"""The options that every command shares, and their way into one dictionary of settings."""

import functools
import inspect
import tomllib
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any

import typer

from coficot.errors import InputError

Command = Callable[..., None]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object, for programs.")]

_TABLE_FLAGS: dict[str, tuple[type, str, str]] = {
    "prompt": (str, "TEXT", "Each row's question, with {column} for a cell."),
    "swap": (str, "A,B", "Two columns of replies to judge, in both orders."),
    "gold": (str, "COLUMN", "Holds the right answer, on some of the rows."),
    "max_error": (float, "SHARE", "Accept only rows of which at most this share is wrong."),
    "min_recall": (list[str], "LABEL=SHARE", "Find at least this share of the label's rows."),
    "job": (Path, "DIR", "Answer as an earlier run did: its store, such as out.csv.coficot."),
    "baseline": (Path, "FILE", "Another version's output, to compare this run with."),
    "draw": (int, "N", "Only copy the table with N random rows marked, to label."),
    "suggest": (int, "N", "Only copy the table with the N most useful rows marked, to label."),
    "examples": (Path, "FILE", "Another table, whose --gold answers only teach."),
    "embedder": (str, "NAME", "auto, none, server:MODEL, or an ONNX model's folder or name."),
    "reference_rows": (int, "N", "With no gold, the rows that --escalate checks for --max-error."),
    "estimate": (bool, "", "Only answer 30 random rows, and estimate the cost."),
    "corrections": (list[Path], "FILE", "What the review page saved. May be repeated."),
    "keep_corrections": (bool, "", "The prompt was only reworded, so its corrections hold."),
    "redo": (bool, "", "Work finished rows out again, from their stored replies."),
    "prefix": (str, "TEXT", "Of the new columns' names (coficot_)."),
    "sheet": (str, "NAME", "Of a workbook."),
    "encoding": (str, "NAME", "Of a text file that is not UTF-8, such as cp1252."),
    "cap_tokens": (int, "N", "Stop before the run has paid for more."),
    "cap_money": (float, "X", "Stop before the run has cost more; needs prices."),
    "batch": (bool, "", "Use the server's batch API: half the price, and up to a day a wave."),
    "ray": (str, "ADDRESS", "Work on this Ray cluster, or auto."),
    "workers": (int, "N", "Ray workers (one for each server)."),
}
_FLAGS: dict[str, tuple[type, str, str]] = {
    "model": (str, "NAME", "The server's model, or in process a Hugging Face id or folder."),
    "panel": (str, "A,B,C", "Models that answer together. In a replay, the samples' sources."),
    "base_url": (str, "URL", "An OpenAI-compatible server. Without one, the model runs here."),
    "strategy": (
        str,
        "NAME",
        "adaptive (the default), paper, cot, vote, weighted-vote, best-of-k, self-refine, "
        "self-refine-vote, resample, beta, esc, doubling, or your own as FILE.py:NAME.",
    ),
    "k": (int, "N", "Chains to sample (40); a cap for the strategies that stop early."),
    "effort": (str, "LEVEL", "How sure adaptive must be: low, medium, high or a number."),
    "spare": (int, "N", "Start N more chains than are needed, and cancel those left over (0)."),
    "max_tokens": (int, "N", "Tokens a chain."),
    "temperature": (float, "T", "Sampling temperature (0.8)."),
    "seed": (int, "N", "The same seed gives the same samples (0)."),
    "labels": (str, "A,B,C", 'The answer is one of these labels. Quote one with a comma: "a, b".'),
    "multi_label": (bool, "", "The answer is all the labels that apply."),
    "scale": (str, "LOW:HIGH", "The answer is a rating, and the result their mean."),
    "schema": (str, "FILE", "The answer fits this JSON Schema, or the model FILE.py:NAME."),
    "vote_on": (str, "A,B.C", "The fields of an object that must settle."),
    "evidence": (bool, "", "Accept a field only with the words of the text that support it."),
    "direct": (bool, "", "Ask for the bare value, with no reasoning."),
    "direct_first": (bool, "", "Ask for the bare value, and for reasoning only if in doubt."),
    "kind": (str, "KIND", "number, math, choice, date, text, code or sql. Inferred if not given."),
    "check": (str, "FILE.py:NAME", "Your own f(value, row), which accepts or rejects an answer."),
    "compare": (str, "FILE.py:NAME", "Your own f(value, row): what agreeing answers share."),
    "database": (str, "FILE", "The answer is a query, which is run on this SQLite file."),
    "show_values": (int, "N", "Show the model N example texts of each column of the database."),
    "tests": (str, "FILE.py", "The answer is a Python program, which must pass these tests."),
    "system_prompt": (str, "TEXT", "Goes before the question."),
    "reasoning_effort": (str, "LEVEL", "Passed on to a reasoning model."),
    "orm": (
        str,
        "NAME",
        "Scores chains: a reward model, FILE.py:NAME, self, confidence, probe or none.",
    ),
    "prm": (str, "NAME", "Scores steps: the same choices, or rollouts."),
    "extract": (str, "FILE.py:NAME", "Your own function that finds the answer in a chain."),
    "judge": (str, "NAME", "The model that verifies, if not the one that writes."),
    "escalate": (str, "NAME", "A stronger model for the unsettled questions."),
    "budget_tokens": (int, "N", "The most tokens that a question may use."),
    "budget_calls": (int, "N", "The most calls that a question may make."),
    "budget_seconds": (float, "S", "The longest that a question may take."),
    "budget_money": (float, "X", "The most that a question may cost; needs prices."),
    "concurrency": (int, "N", "Requests in flight (16)."),
    "config": (Path, "FILE.toml", "Settings from a file. Flags win over it."),
    "set": (list[str], "NAME=VALUE", "Any setting of docs/settings.md. May be repeated."),
}
JOB_FLAGS = _TABLE_FLAGS | _FLAGS


def flag(name: str, metavar: str, text: str) -> Any:
    return typer.Option(f"--{name}", metavar=metavar, help=text)


def takes_settings(only: Collection[str] = _FLAGS) -> Callable[[Command], Command]:
    """Give a command the shared options, which reach it as its `settings` argument."""
    names = [name for name in JOB_FLAGS if name in (*only, "config", "set")]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_settings(**arguments: Any) -> None:
            flags = {name: arguments.pop(name) for name in names}
            command(**arguments, settings=_gather(flags))

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
        parameters = [*own, *map(_option, names)]
        vars(with_settings)["__signature__"] = inspect.Signature(parameters)
        with_settings.__annotations__ = {p.name: p.annotation for p in parameters}
        return with_settings

    return decorate


def _option(name: str) -> inspect.Parameter:
    kind, metavar, text = JOB_FLAGS[name]
    option = flag(name.replace("_", "-"), metavar, text)
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _gather(flags: dict[str, Any]) -> dict[str, Any]:
    from coficot.solver.config_file import layered, read_config

    config, assignments = flags.pop("config"), flags.pop("set") or ()
    settings = read_config(config) if config else {}
    settings = layered(settings, {name: v for name, v in flags.items() if v is not None})
    for assignment in assignments:
        settings = layered(settings, parse_assignment(assignment))
    return settings


def parse_assignment(assignment: str) -> dict[str, Any]:
    """`a=1`, `a=[1, 2]`, `a.b=1`, or `a=` to unset it."""
    from coficot.solver.config_file import respelled, setting_name
    from coficot.solver.model_settings import PanelMember

    path, equals, text = assignment.partition("=")
    name, *fields = path.strip().split(".")
    if not equals:
        raise InputError("Write each setting as NAME=VALUE, such as --set temperature=0.6.")
    if setting_name(name) == "members" and fields:  # Many models' names hold a dot.
        parts = list(
            takewhile(lambda f: setting_name(f) not in PanelMember.model_fields, fields[1:-1])
        )
        fields[: len(parts) + 1] = [".".join([*fields[:1], *parts])]
    value: Any = text or None
    # Settings convert plain text themselves; only a request's free fields have no type to go by.
    if text.startswith(("[", "{", '"')) or "extra_body" in map(setting_name, [name, *fields]):
        with suppress(tomllib.TOMLDecodeError, RecursionError):
            value = tomllib.loads(f"value = {text}")["value"]
    for field in reversed(fields):
        value = {field: value}
    return respelled({name: value}, "--set")
