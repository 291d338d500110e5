"""Where a run on a file keeps things, and writing its table without losing a person's edits."""

import glob
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from coficot.errors import InputError
from coficot.files import atomic_write, file_sha256
from coficot.tables.writing import Table, check_destination, write_table

_FIX = "close it or free some space, and run the same command again, which pays nothing twice"


@dataclass(frozen=True)
class JobFiles:
    source: Path
    out: Path
    own_store: Path | None = None

    @property
    def store(self) -> Path:
        return self.own_store or self._beside("coficot")

    @property
    def review_page(self) -> Path:
        return self._beside("review.html")

    @property
    def corrections(self) -> Path:
        """The name under which the review page saves."""
        return self._beside("corrections.json")

    def saved_corrections(self) -> list[Path]:
        """A browser numbers a second download: `… (1).json`, or `…(1).json`."""
        return sorted(self.out.parent.glob(f"{glob.escape(self.corrections.stem)}*.json"))

    def check(self) -> None:
        check_destination(self.out)
        if self.out.resolve() == self.source.resolve():
            raise InputError(f"--out would overwrite {self.source}; name another file.")
        folder = self.out.absolute().parent
        if folder.exists() and not os.access(folder, os.W_OK):
            raise InputError(f"{self.out.parent} cannot be written to; choose another --out.")

    def write(self, table: Table) -> Iterator[str]:
        """Yields a note if the old file was not one that a run wrote, and so was copied."""
        record = self.store / f"{self.out.name}.sha256"
        with atomic_write(record, _FIX) as new_record:
            old = file_sha256(self.out) if self.out.exists() else None
            if old and not (record.exists() and record.read_bytes() == old.encode()):
                backup = self.store / f"edited-{old[:8]}-{self.out.name}"
                with atomic_write(backup, _FIX) as partial:
                    shutil.copyfile(self.out, partial)
                yield f"{self.out} was not as the last run left it, so it is kept as {backup}."
            write_table(self.out, table, _FIX)
            new_record.write_text(file_sha256(self.out))

    def protect(self, *paths: Path) -> None:
        """They hold the source's text, so whoever may not read that may not read them."""
        mode = self.source.stat().st_mode
        shut_out = sum(bits for bits, read in ((0o070, 0o040), (0o007, 0o004)) if not mode & read)
        for path in paths if shut_out else ():
            with suppress(OSError):  # Some file systems have no modes.
                path.chmod(path.stat().st_mode & ~shut_out)

    def _beside(self, ending: str) -> Path:
        return self.out.with_name(f"{self.out.name}.{ending}")
