"""Tables and an endpoint's traces as release 0.1.1 (c7bc464) stored them.

To make fixtures/tables.tar.xz again, run this file with that release's source on PYTHONPATH.
"""

import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import chdir, suppress
from pathlib import Path
from urllib.request import Request, urlopen

from tests.jobs.harness import LABELS, PROMPT, expert, model, number_of, tickets, write_csv
from tests.support.mock_server import MockServer

ARCHIVE = Path(__file__).parent / "fixtures/tables.tar.xz"
PRICES = "--set", "price_input=1", "--set", "price_output=2"
RUNS = {
    "labels": ("--labels", ",".join(LABELS), *PRICES),
    "direct": ("--labels", ",".join(LABELS), "--direct", "--seed", "3"),
    "escalated": ("--labels", ",".join(LABELS), "--escalate", "expert"),
    "ratings": ("--scale", "1:5", "--strategy", "vote"),
    "objects": ("--schema", '{"type": "object"}'),
}


def reply(body, seed):
    asked, n = json.dumps(body), number_of(body)
    if body["model"] == "expert":
        return expert(body, seed)
    if "billing" in asked:
        return model(body, seed)
    if '\\"object\\"' in asked or "JSON" in asked:
        return json.dumps({"n": n, "kind": "ab"[n % 5 == 4 and seed % 2]})
    return f"Answer: {1 + (n + (seed % 3 == 0)) % 5}"


def command(name, server):
    own = "--out", f"{name}.csv", "--prompt", PROMPT, "--k", "6", *RUNS[name], "--json"
    return "run", "tickets.csv", "--base-url", server.url, "--model", "mock", *own


def _make():
    coficot = sys.executable, "-m", "coficot"
    write_csv(Path("tickets.csv"), tickets(15))
    with MockServer(reply) as server:
        for name in RUNS:
            subprocess.run([*coficot, *command(name, server)], check=True, capture_output=True)
        page = Path("labels.csv.review.html").read_text()
        rows = json.loads(re.search(r'id="data">(.*?)</script>', page, re.S)[1])["rows"]
        fixes = [{"id": r["id"], "row": r["row"], "answer": "account"} for r in rows if r["review"]]
        saved = json.dumps({"format": 1, "corrections": fixes})
        Path("labels.csv.corrections.json").write_text(saved)
        subprocess.run([*coficot, *command("labels", server)], check=True, capture_output=True)

        flags = "--base-url", server.url, "--port", "8177", "--trace-store", "traces.db"
        with subprocess.Popen([*coficot, "serve", *flags, "--labels", ",".join(LABELS)]) as serving:
            asked = {"model": "mock", "messages": [{"role": "user", "content": "Ticket #4."}]}
            headers = {"content-type": "application/json", "x-request-id": "released"}
            url = "http://127.0.0.1:8177/v1/chat/completions"
            for _ in range(60):
                with suppress(OSError):
                    urlopen(Request(url, json.dumps(asked).encode(), headers)).close()
                    break
                time.sleep(1)
            with urlopen("http://127.0.0.1:8177/traces/released") as found:
                Path("trace-record.json").write_bytes(found.read())
            serving.terminate()
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for name in sorted(os.listdir()):  # noqa: PTH208
            if not name.endswith(".html"):
                archive.add(name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        _make()
