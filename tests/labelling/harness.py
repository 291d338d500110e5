"""`coficot label` in a process of its own, before a mock that embeds by counting words."""

import json
import random
import re
import subprocess
import sys
import time
import zlib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np

from tests.support.mock_server import Http

WORDS = {
    "billing": "charge invoice refund payment card price receipt fee",
    "shipping": "parcel courier tracking late delivery box address depot",
    "account": "password login email profile locked username reset code",
}
LABELS = tuple(WORDS)


def truth(text: str) -> str:
    return LABELS[int(re.findall(r"#(\d+)", text)[-1]) % 3]


def messages(count: int) -> list[dict]:
    """Three words of the topic and a number. One row in ten has another topic's words."""

    def text(n):
        words = WORDS[LABELS[(n + (n % 10 == 9)) % 3]].split()
        return f"{' '.join(random.Random(n).sample(words, 3))}{' hm' * (n % 10 == 9)} #{n}"

    return [{"id": f"T-{n:05}", "text": text(n)} for n in range(count)]


def model(body, seed):
    """Right, but for the rows that say `hm`, on which it guesses."""
    text = body["messages"][-1]["content"]
    guess = LABELS[(seed + zlib.crc32(text.encode())) % 3]
    return f"Answer: {guess if ' hm #' in text else truth(text)}"


def embeddings(body):
    @cache
    def vector(word):
        scale = 0.2 if word.startswith("#") else 1
        topic = next((label for label in LABELS if word in [label, *WORDS[label].split()]), word)
        own, shared = (np.random.default_rng(zlib.crc32(w.encode())) for w in (word + ".", topic))
        return scale * (own.normal(size=48) + shared.normal(size=48))

    vectors = (sum(map(vector, text.split())) for text in body["input"])
    return Http(200, {"data": [{"embedding": own.tolist()} for own in vectors]})


@dataclass
class Labelling:
    folder: Path
    options: list = field(default_factory=list)
    table: str = "in.csv"
    process: subprocess.Popen | None = None
    url: str = ""

    def command(self, name, *more):
        usual = [self.folder / self.table, "--out", self.folder / "out.csv", *self.options]
        return [sys.executable, "-m", "coficot", name, *map(str, [*usual, *more])]

    def start(self) -> str:
        self.process = subprocess.Popen(self.command("label"), stdout=subprocess.PIPE, text=True)
        self.url = re.search(r"http://\S+", self.process.stdout.readline())[0]
        return self.url

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.communicate()
        self.process = None

    def run(self, *more) -> dict:
        self.kill()
        ran = subprocess.run(self.command("run", "--json", *more), capture_output=True, text=True)
        assert ran.returncode == 0, ran.stderr
        return json.loads(ran.stdout)

    def ask(self, name, /, **body) -> dict:
        """As the page does."""
        address, _, token = self.url.partition("?token=")
        request = Request(f"{address}api/{name}", json.dumps(body).encode(), {"X-Token": token})
        with urlopen(request) as response:
            return json.load(response)

    def label(self, tab, count):
        """Gives the rows' numbers."""
        card, rows = self.ask("show", tab=tab)["card"], []
        while card and len(rows) < count:
            rows.append(card["row"])
            own = {"rows": rows[-1:], "answer": truth(card["texts"][0][1]), "step": card["step"]}
            card = self.ask("decide", tab=tab, id=f"{tab}{card['row']}", **own)["card"]
        return rows

    def settled(self) -> dict:
        """The status, once nothing runs in the background."""
        while True:
            status = self.ask("status")["status"]
            running = status["answers"]["activity"]["running"]
            if not (running or status["teach"]["refitting"] or status["audit"]["testing"]):
                return status
            time.sleep(0.1)
