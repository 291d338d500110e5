"""Thin commands. Each imports what it needs when it runs, so that `--help` is instant."""

import gc
import io
import os
import sys

from coficot.errors import CoficotError

INTERRUPTED = 130


def main() -> None:
    # At Python's default of 700, collecting garbage takes a tenth of a short command's time.
    gc.set_threshold(20_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # An answer that was paid for must not be lost to a character that the terminal lacks.
        sys.stdout.reconfigure(errors="replace")
    try:
        from coficot.cli.app import app

        app(prog_name="coficot")
    except CoficotError as error:
        from coficot.report.sanitize import sanitize

        print(f"error: {sanitize(str(error))}", file=sys.stderr)
        sys.exit(error.exit_status)
    except KeyboardInterrupt:
        _leave_at_once()
    except SystemExit as leaving:
        if leaving.code == INTERRUPTED:
            _leave_at_once()
        raise


def _leave_at_once() -> None:
    """A model that is loading or mid-pass cannot be interrupted, so do not wait for its thread."""
    if answers := sys.modules.get("coficot.answers"):
        answers.stop_worker()
    print("Interrupted.", file=sys.stderr, flush=True)
    sys.stdout.flush()
    os._exit(INTERRUPTED)
