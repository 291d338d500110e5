"""The paper's seven benchmarks by name, from the Hugging Face hub."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from coficot.errors import CoficotError, needs_extra
from coficot.tables import Row


@dataclass(frozen=True, slots=True)
class HubBenchmark:
    name: str
    repository: str
    configs: tuple[str | None, ...] = (None,)
    split: str = "test"
    aliases: tuple[str, ...] = ()


_MMLU_SUBJECTS = (
    "abstract_algebra",
    "college_mathematics",
    "elementary_mathematics",
    "formal_logic",
    "high_school_mathematics",
)

BENCHMARKS = (
    HubBenchmark("gsm8k", "openai/gsm8k", ("main",), aliases=("gsm",)),
    # SVAMP is a test set as a whole; the hub's copy splits it.
    HubBenchmark("svamp", "ChilleD/SVAMP", split="train+test"),
    HubBenchmark("math", "HuggingFaceH4/MATH-500", aliases=("math500",)),
    HubBenchmark("mmlu", "cais/mmlu", _MMLU_SUBJECTS, aliases=("mmlumath",)),
    HubBenchmark("sat", "hails/agieval-sat-math", aliases=("satmath", "agievalsatmath")),
    HubBenchmark("arc", "allenai/ai2_arc", ("ARC-Challenge",), aliases=("arcc", "arcchallenge")),
    HubBenchmark(
        "date", "SaylorTwift/bbh", ("date_understanding",), aliases=("dateunderstanding", "bbhdate")
    ),
)


def find_benchmark(source: str) -> HubBenchmark | None:
    name = re.sub(r"[\s_-]", "", source.lower())
    return next((b for b in BENCHMARKS if name == b.name or name in b.aliases), None)


def read_hub(benchmark: HubBenchmark, config: str | None) -> Iterator[Row]:
    with needs_extra("datasets", f"Loading {benchmark.name} by name"):
        import datasets
    try:
        rows = datasets.load_dataset(benchmark.repository, config, split=benchmark.split)
    except Exception as error:  # Its HTTP client, its cache and Arrow each have their own errors.
        cause = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise CoficotError(
            f"{benchmark.repository} could not be loaded from the Hugging Face hub ({cause}); "
            "check the connection, or give the path of the publisher's file instead."
        ) from error
    place = " ".join(filter(None, [benchmark.repository, config]))
    for number, cells in enumerate(rows, 1):
        yield Row(f"{place}, row {number}", cells)
