"""A job's own settings. The others are its solver's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from coficot.config import SettingsGroup
from coficot.solver.settings import check_names, group_of


def _by_label(given: Any) -> Any:
    if not isinstance(given, str | list | tuple):
        return given
    pairs = [str(own).rpartition("=") for own in ([given] if isinstance(given, str) else given)]
    if not all(label.strip() for label, _, _ in pairs):
        raise ValueError("it should be a label and a share, as in fraud=0.9")
    return {label.strip(): share for label, _, share in pairs}


class JobSettings(SettingsGroup):
    prompt: str | None = None
    """Each row's question, with `{column}` where a cell goes."""
    gold: str | None = None
    """The column that holds the right answer, on some of the rows."""
    max_error: float | None = Field(default=None, gt=0, lt=1)
    """Accept only rows among which at most this share is wrong, with 95% probability."""
    min_recall: Annotated[
        Mapping[str, Annotated[float, Field(gt=0, lt=1)]], BeforeValidator(_by_label)
    ] = {}
    """For a label, as in `fraud=0.9`: this share of its rows is given it or marked for review."""
    reference_rows: int | None = Field(default=None, ge=1)
    """With `max_error` and no gold, the random rows that `escalate` checks."""
    draw: int | None = Field(default=None, ge=1)
    """Only copy the table, with this many random rows marked for labelling."""
    suggest: int | None = Field(default=None, ge=1, le=10_000)
    """Only copy the table, with this many rows marked that would teach the most."""
    examples: Annotated[Any, WithJsonSchema({"type": "string"})] = None
    """Another table, with the prompt's columns and `gold`. It only teaches."""
    embedder: str = "auto"
    """For learning from rows: `auto`, `none`, `server:MODEL`, or an ONNX model's folder or name."""
    job: Path | None = None
    """The store of a finished run, whose saved job answers these rows."""
    baseline: Annotated[Any, WithJsonSchema({"type": "string"})] = None
    """The table that another version of the job wrote, to compare this run with."""
    estimate: bool = False
    """Only answer a few random rows, and estimate the cost of the rest."""
    corrections: Annotated[
        tuple[Path, ...], BeforeValidator(lambda v: [v] if isinstance(v, str | Path) else v)
    ] = ()
    """Files that the review page saved. They are taken into the store."""
    keep_corrections: bool = False
    """The prompt was only reworded, so the last prompt's corrections still hold."""
    redo: bool = False
    """Work finished rows out again, from their stored replies."""
    prefix: str = "coficot_"
    """Of the new columns' names."""
    sheet: str | None = None
    """Of a workbook."""
    encoding: str | None = None
    """Of a text file that is not UTF-8."""
    cap_tokens: int | None = None
    """Stop before the runs on one store have paid for more tokens than this."""
    cap_money: float | None = None
    """The same in money. It needs prices."""
    batch: bool = False
    """Send the calls through the server's batch API, which costs half and may take a day."""
    ray: str | None = None
    """Work on this Ray cluster, or `auto`."""
    workers: int | None = None
    """Ray workers. Unset: one for each server."""

    @property
    def wants_promise(self) -> bool:
        return bool(self.max_error or self.min_recall)

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.reference_rows and (self.gold or not self.max_error):
            raise ValueError("`reference_rows` goes with `max_error`, and without `gold`")
        if self.job and (self.examples is not None or self.suggest or self.estimate):
            raise ValueError("a saved `job` takes no `examples`, `suggest` or `estimate`")
        if self.min_recall and not self.gold:
            raise ValueError("`min_recall` needs `gold`, the name of the column with true answers")
        if self.examples is not None and not self.gold:
            raise ValueError("`examples` needs `gold`, the name of the column with their answers")
        if self.suggest and self.draw:
            raise ValueError("`suggest` and `draw` each make a copy; give one, then the other")
        return self

    def given_besides(self, *used: str) -> list[str]:
        """The settings that a command with only these would drop."""
        return sorted(self.model_dump(exclude_defaults=True).keys() - set(used))


def split_settings(given: Mapping[str, Any]) -> tuple[JobSettings, dict[str, Any]]:
    """The job's, and its solver's."""
    names = JobSettings.model_fields
    check_names(given, also=names)
    own = {name: value for name, value in given.items() if name in names and value is not None}
    return group_of(JobSettings, own), {n: v for n, v in given.items() if n not in names}
