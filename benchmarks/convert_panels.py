"""Writes the panels of docs/results.md in the pool format, from clones of their sources.

git clone https://github.com/jkomiyama/BoInf-code-publish
git -C BoInf-code-publish checkout 5a910f037c93d4edc0f1df1c22f4a6a852b9c697
git clone https://github.com/MurongYue/LLM_MoT_cascade
git -C LLM_MoT_cascade checkout 5bc67afb30c6b12541f082b33b0d278ec4a4490e
python benchmarks/convert_panels.py BoInf-code-publish LLM_MoT_cascade PANELS
"""

import argparse
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from coficot.evaluation.data import PoolEntry, Problem, Sample, write_pool
from coficot.records import Kind

REASONING: dict[str, tuple[str, Kind, tuple[str, ...]]] = {
    "gpqa": (
        "gpqa_diamond",
        "choice",
        ("Phi-4-reasoning", "Qwen3-30B-A3B-Thinking-2507", "MetaStone-S1-32B"),
    ),
    "aime2024": ("aime2024", "number", ("Qwen3-14B", "EXAONE-Deep-32B", "Phi-4-reasoning")),
    "math500": ("math500", "math", ("Phi-4-reasoning", "Qwen3-14B", "EXAONE-Deep-32B")),
}
"""By panel: the source's name for the benchmark, the kind of answer, and the models."""
SAMPLES = 80
DATE_PROMPTS = {"chain-a": "cot1", "chain-b": "cot2", "program": "pot2"}

_DATE = re.compile(r"\d\d/\d\d/\d{4}")


def reasoning_panel(
    clone: Path, benchmark: str, kind: Kind, models: Sequence[str]
) -> Iterator[PoolEntry]:
    """The source has each sample's answer and length, and no text of a chain or a question."""

    def by_problem(model: str) -> dict[int, dict]:
        name = f"analysis_{benchmark}_{model}.jsonl"
        paths = (clone / "boinf" / folder / name for folder in ("jsonl", "jsonl_ver0"))
        lines = next(filter(Path.exists, paths), clone / name).read_text("utf-8").split("\n")
        return {row["problem_num"]: row for row in map(json.loads, filter(None, lines))}

    recorded = {model: by_problem(model) for model in models}
    for number, first in sorted(recorded[models[0]].items()):
        samples = tuple(
            Sample(answer=answer or None, tokens=tokens, source=model)
            for model in models
            for answer, tokens in recorded[model][number]["all_answers"][:SAMPLES]
        )
        gold = str(first["gold_answer"])
        yield PoolEntry(Problem(str(number), f"Problem {number}", gold, kind), samples)


def date_panel(clone: Path) -> Iterator[PoolEntry]:
    """A chain's answer is its last date, and a program's is what the source got by running it."""

    def sample(source: str, text: str, result: object) -> Sample:
        answers = [result] if source == "program" else [None, *_DATE.findall(text)]
        answer = str(answers[-1]) if answers[-1] else None
        return Sample(answer=answer, tokens=round(len(text) / 4), source=source)

    files = [clone / f"GPT3_result/date_{name}_t=0.8.json" for name in DATE_PROMPTS.values()]
    questions = zip(*(json.loads(file.read_bytes()) for file in files), strict=True)
    for number, rows in enumerate(questions):
        samples = tuple(
            sample(source, text, result)
            for source, row in zip(DATE_PROMPTS, rows, strict=True)
            for text, result in zip(row["generated"], row["results"], strict=True)
        )
        problem = Problem(str(number), rows[0]["question"], rows[0]["answer"], "date")
        yield PoolEntry(problem, samples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("boinf", "cascade", "out"):
        parser.add_argument(name, type=Path)
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    for name, layout in REASONING.items():
        write_pool(given.out / f"{name}.jsonl.gz", reasoning_panel(given.boinf, *layout))
    write_pool(given.out / "date.jsonl.gz", date_panel(given.cascade))


if __name__ == "__main__":
    main()
