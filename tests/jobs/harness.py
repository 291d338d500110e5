"""Tickets whose number decides their label, and a mock model that is unsure of some."""

import csv
import json
import random
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

LABELS = ("billing", "shipping", "account")
PROMPT = "What is this about? {text}"


def truth(n: int) -> str:
    return LABELS[n % 3]


def is_hard(n: int) -> bool:
    return n % 5 == 4


def number_of(body: dict) -> int:
    """The last, since examples come first."""
    return int(re.findall(r"Ticket #(\d+)", json.dumps(body["messages"]))[-1])


def model(body: dict, seed: int) -> str:
    """Always right on four tickets in five, and guessing on the fifth."""
    n = number_of(body)
    label = LABELS[(seed + random.Random(n).randrange(3)) % 3] if is_hard(n) else truth(n)
    return f"It reads like {label} to me.\nAnswer: {label}"


def expert(body: dict, seed: int) -> str:
    return f"An expert's view.\nAnswer: {truth(number_of(body))}"


def tickets(size: int, gold: int = 0) -> list[dict]:
    drawn = set(random.Random(0).sample(range(size), gold))
    return [
        {"id": f"{n:03}", "text": f"Ticket #{n}.", "truth": truth(n) if n in drawn else ""}
        for n in range(size)
    ]


def write_csv(path: Path, rows: list[dict]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_csv(path: Path, **dialect) -> list[dict]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file, **dialect))


def start(table, out, *arguments, **options):
    command = [sys.executable, "-m", "coficot", "run", table, "--out", out, "--prompt", PROMPT]
    command += ["--labels", ",".join(LABELS), "--k", 6, "--json", *arguments]
    pipe = subprocess.PIPE
    return subprocess.Popen([*map(str, command)], stdout=pipe, stderr=pipe, text=True, **options)


def is_wrong(row: dict) -> bool:
    return row["coficot_answer"] != truth(int(row["id"]))


def accepted(rows: list[dict]) -> list[dict]:
    return [row for row in rows if row["coficot_review"] == "false"]


@dataclass(frozen=True)
class Ran:
    out: str
    err: str
    path: Path

    @property
    def summary(self) -> dict:
        return json.loads(self.out)

    @property
    def rows(self) -> list[dict]:
        return read_csv(self.path)


def correct(ran, answers, to=None):
    """Saves corrections as the review page does."""
    page = ran.path.with_name(f"{ran.path.name}.review.html").read_text()
    data = json.loads(page.partition('id="data">')[2].partition("</script>")[0])
    corrections = [
        {"id": row["id"], "row": row["row"], "answer": answers(row["row"] - 1)}
        for row in data["rows"]
        if row["review"]
    ]
    to = to or ran.path.with_name(data["file"])
    to.write_text(json.dumps({"format": 1, "corrections": corrections}))
    return to
