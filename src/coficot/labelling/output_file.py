"""Writing the output without losing what a person has typed into it since the last run."""

import hashlib
import shutil
from pathlib import Path

from coficot.files import atomic_write
from coficot.labelling.paths import RunPaths
from coficot.tables.writing import Table, write_table

_FIX = "close it or free some space, and run the same command again, which pays nothing twice"


def replace_output(paths: RunPaths, table: Table) -> Path | None:
    """Returns the copy of the old file, if it was not one that a run wrote."""
    record, backup = paths.store / f"{paths.out.name}.sha256", None
    with atomic_write(record, _FIX) as new_record:
        old = _sha256(paths.out) if paths.out.exists() else None
        if old and not (record.exists() and record.read_bytes() == old.encode()):
            backup = paths.store / f"edited-{old[:8]}-{paths.out.name}"
            with atomic_write(backup, _FIX) as partial:
                shutil.copyfile(paths.out, partial)
        write_table(paths.out, table, _FIX)
        new_record.write_text(_sha256(paths.out))
    return backup


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
