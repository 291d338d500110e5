"""What a job gives back."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from coficot.errors import CoficotError, InputError
from coficot.jobs.summary import CostEstimate, DrawSummary, SuggestSummary, TableSummary
from coficot.report.html.review import ReviewPage


@dataclass(frozen=True, repr=False)
class JobResult:
    table: Any
    """Of the kind that was given, with the new columns. For a file, it is the path of the copy."""
    figures: TableSummary | CostEstimate | DrawSummary | SuggestSummary
    error: CoficotError | None = None
    """Why some rows failed or were not tried. Running again goes on from there."""
    review: ReviewPage | None = None

    @property
    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        plain: dict[str, Any] = json.loads(json.dumps(asdict(self.figures)))
        return plain

    def write_review(self, path: str | os.PathLike[str]) -> Path:
        """Write the page on which a person reviews the doubtful rows."""
        if self.review is None:
            raise InputError("A draw or an estimate has no rows to review; run the job first.")
        self.review.write(Path(path))
        return Path(path)

    def __repr__(self) -> str:
        return f"JobResult({self.summary})"
