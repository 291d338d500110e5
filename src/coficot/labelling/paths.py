"""Where a run's files go."""

from dataclasses import dataclass
from pathlib import Path

from coficot.errors import InputError
from coficot.tables.writing import check_destination


@dataclass(frozen=True)
class RunPaths:
    source: Path
    out: Path
    own_store: Path | None = None
    own_corrections: Path | None = None

    @property
    def store(self) -> Path:
        return self.own_store or self._beside("coficot")

    @property
    def review_page(self) -> Path:
        return self._beside("review.html")

    @property
    def corrections(self) -> Path:
        """Where the review page's file is looked for without being named."""
        return self._beside("corrections.json")

    def check(self) -> None:
        check_destination(self.out)
        if self.out.resolve() == self.source.resolve():
            raise InputError(f"--out would overwrite {self.source}; name another file.")

    def _beside(self, ending: str) -> Path:
        return self.out.with_name(f"{self.out.name}.{ending}")
