"""How often the server takes the wrong route, on model-labelled prompts. It needs no model.

python benchmarks/routing.py [PROMPTS.toml] [--problems DATASET ...]
"""

import argparse
import sys
import tomllib
from itertools import compress
from math import sqrt
from pathlib import Path
from statistics import NormalDist

from coficot.server.protocols.chat_completions import parse_chat
from coficot.server.routing import choose_route
from coficot.solver import Settings

SETTINGS = Settings.of({})
PROMPTS = Path(__file__).with_name("routing_prompts")


def messages_of(prompt):
    *system, user = [prompt] if isinstance(prompt, str) else prompt
    return [*({"role": "system", "content": s} for s in system), {"role": "user", "content": user}]


def route_of(prompt):
    return choose_route(parse_chat({"messages": messages_of(prompt)}), SETTINGS)


def wilson(hits, count):
    """A 95% interval that stays sound at or near no hits."""
    z = NormalDist().inv_cdf(0.975)
    middle, spread = hits + z**2 / 2, z * sqrt(hits * (count - hits) / count + z**2 / 4)
    return max(0.0, middle - spread) / (count + z**2), (middle + spread) / (count + z**2)


def share(mistakes):
    hits, count = sum(mistakes), len(mistakes)
    low, high = wilson(hits, count)
    return f"{hits:,} of {count:,}, {hits / count:.1%} ({low:.1%} to {high:.1%})"


def row(route, name, prompts, show):
    wrong = [bool(route_of(prompt).task) != (route == "vote") for prompt in prompts]
    for prompt in compress(prompts, wrong) if show else ():
        print(f"should {route}: {prompt!r}", file=sys.stderr)
    print(f"| {route} | {name} | {share(wrong)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompts", nargs="?", type=Path, default=PROMPTS / "held_out.toml")
    parser.add_argument("--problems", nargs="*", default=[], help="data sets that all need a vote")
    parser.add_argument("--show", action="store_true", help="list the misrouted prompts")
    options = parser.parse_args()

    print("| Right route | Prompts | Misrouted, with a 95% interval |\n|---|---|--:|")
    for route, groups in tomllib.loads(options.prompts.read_text(encoding="utf-8")).items():
        for name, prompts in groups.items():
            row(route, name, prompts, options.show)
        row(route, "**all**", [p for prompts in groups.values() for p in prompts], False)
    for path in options.problems:
        from coficot.evaluation.data import load_dataset

        questions = [problem.question for problem in load_dataset(path).problems]
        row("vote", "/".join(Path(path).parts[-2:]), questions, options.show)


if __name__ == "__main__":
    main()
