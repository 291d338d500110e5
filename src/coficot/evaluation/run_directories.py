"""The run directories under `--out`: itself for one data set, or a folder for each of several."""

import os
from collections.abc import Sequence
from pathlib import Path

from coficot.batch.database import has_store
from coficot.errors import InputError


def directories_for(names: Sequence[str], out: Path) -> list[Path]:
    """Naming more or fewer data sets than last time must not pay for any of them again."""
    folded = [name.casefold() for name in names]
    for name in folded:
        if folded.count(name) > 1:
            raise InputError(f"Two of the data sets are named {name!r}; rename one of the files.")
    folders = [out / name for name in names]
    if len(names) == 1:
        return folders if has_store(folders[0]) and not has_store(out) else [out]
    if has_store(out):
        raise InputError(
            f"{out} holds the run of one data set, and several get a folder each; move its files "
            f"into a folder named for that data set, such as {folders[0]}, or choose another --out."
        )
    return folders


def runs_in(out: Path) -> list[Path]:
    """With no run anywhere it gives `out`, so that opening it raises the usual error."""
    if has_store(out) or not os.access(out, os.R_OK | os.X_OK) or not out.is_dir():
        return [out]
    return sorted(filter(has_store, out.iterdir())) or [out]
