"""Reading a trace that a user saved: the output of `solve --json`, or of a server's /traces/ID."""

import json
from pathlib import Path

from coficot.errors import InputError
from coficot.records import Trace

MOST_MEGABYTES = 64
_FIX = "give the output of one `coficot solve --json`, or the --out directory of `coficot eval`"


def read_trace(path: Path) -> Trace:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_MEGABYTES * 10**6 + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}).") from None
    if len(content) > MOST_MEGABYTES * 10**6:
        raise InputError(f"{path} is over {MOST_MEGABYTES} MB, too large for a trace; {_FIX}.")
    try:
        # From bytes, this also reads a byte-order mark, and the UTF-16 that PowerShell's > writes.
        saved = json.loads(content)
    except (ValueError, RecursionError) as error:
        cause = error if isinstance(error, json.JSONDecodeError) else "unreadable"
        raise InputError(f"{path} is not one JSON value ({cause}); {_FIX}.") from None
    if isinstance(saved, dict) and "trace" in saved and (saved := saved["trace"]) is None:
        raise InputError(f"The request in {path} has no trace: it failed or was passed through.")
    if not (isinstance(saved, dict) and "rounds" in saved):
        raise InputError(f"{path} holds no trace; {_FIX}.")
    return Trace.from_json(json.dumps(saved))
