"""The processor time of one question whose samples are long lists, or 10 MB of text.

    python -m benchmarks.large_replies
    PYTHONPATH=OTHER/src python -m benchmarks.large_replies --objects 300

The second form times another version. The mock server's time is not counted.
"""

import argparse
import json
import random
import threading
import time
from collections.abc import Callable
from typing import Any

from coficot import CoficotError, Solver
from tests.support.mock_server import Dialect, MockServer

SCHEMA = {"type": "object", "properties": {"items": {"type": "array"}}}
ITEMS: dict[str, Callable[[random.Random, int], dict[str, Any]]] = {
    "all different": lambda draw, _: {"id": draw.random(), "unit": "kg", "n": draw.randrange(5)},
    "each with a disputed field": lambda draw, i: {"id": i, "unit": "kg", "n": draw.randrange(2)},
}


def timed(name: str, reply: Callable[[int], str], **settings: Any) -> None:
    clocks: list[int] = []

    def answer(_: object, seed: int) -> str:
        clocks.append(time.pthread_getcpuclockid(threading.get_ident()))
        return reply(seed)

    with MockServer(answer, Dialect(context=10**9)) as server:
        start = time.process_time()
        try:
            trace = Solver(base_url=server.url, **settings).solve("List the items.")
            outcome = f"{len(trace.chains)} samples, {trace.stop}"
        except CoficotError:
            outcome = "refused"
        seconds = time.process_time() - start - time.clock_gettime(clocks[0])
    print(f"| {name} | {seconds:.1f} | {outcome} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--objects", type=int, nargs="+", default=[300, 1200])
    counts = parser.parse_args().objects
    print("| Samples | Seconds | Outcome |\n|---|--:|---|")
    for name, item in ITEMS.items():
        for count in counts:

            def reply(seed: int, item: Any = item, count: int = count) -> str:
                draw = random.Random(seed)
                return json.dumps({"items": [item(draw, i) for i in range(count)]})

            timed(f"{count} objects, {name}", reply, schema=SCHEMA)
    text = f"Step 1: {'so' * 500}.\n" * 10_000
    timed("10 MB of text", lambda _: text, labels="a,b")


if __name__ == "__main__":
    main()
