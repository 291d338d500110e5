"""The settings for answering many rows, with `coficot run` or `Solver.solve_many`."""

from pydantic import Field

from coficot.config import SettingsGroup


class TableSettings(SettingsGroup):
    prompt: str | None = None
    """Each row's question, with `{column}` where a cell goes."""
    gold: str | None = None
    """The column that holds the right answer, on some of the rows."""
    max_error: float | None = Field(default=None, gt=0, lt=1)
    """Accept only rows among which at most this share is wrong, with 95% probability."""
