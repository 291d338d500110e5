"""How often the server takes the wrong route, on model-labelled prompts. It needs no model.

python benchmarks/routing.py [PROMPTS.toml] [--problems DATASET ...]
"""

import argparse
import sys
import tomllib
from math import sqrt
from pathlib import Path
from statistics import NormalDist

from coficot.server.protocols.chat_completions import parse_chat
from coficot.server.routing import choose_route
from coficot.solver import Settings

SETTINGS = Settings.of({})
PROMPTS = Path(__file__).with_name("routing_prompts")


def route_of(prompt):
    *system, user = [prompt] if isinstance(prompt, str) else prompt
    messages = [{"role": "system", "content": text} for text in system]
    body = {"messages": [*messages, {"role": "user", "content": user}]}
    return "vote" if choose_route(parse_chat(body), SETTINGS).task else "pass"


def wilson(hits, count):
    """A 95% interval that stays sound at or near no hits."""
    z = NormalDist().inv_cdf(0.975)
    middle, spread = hits + z**2 / 2, z * sqrt(hits * (count - hits) / count + z**2 / 4)
    return max(0.0, middle - spread) / (count + z**2), (middle + spread) / (count + z**2)


def row(route, name, prompts, show):
    wrong = [prompt for prompt in prompts if route_of(prompt) != route]
    for prompt in wrong if show else ():
        print(f"should {route}: {prompt!r}", file=sys.stderr)
    low, high = wilson(len(wrong), len(prompts))
    share = f"{len(wrong) / len(prompts):.2%} | {low:.1%} to {high:.1%}"
    print(f"| {route} | {name} | {len(prompts):,} | {len(wrong):,} | {share} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompts", nargs="?", type=Path, default=PROMPTS / "held_out.toml")
    parser.add_argument("--problems", nargs="*", default=[], help="data sets that all need a vote")
    parser.add_argument("--show", action="store_true", help="list the misrouted prompts")
    options = parser.parse_args()

    print("| Right route | Prompts | Count | Misrouted | Share | 95% interval |")
    print("|---|---|--:|--:|--:|--:|")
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
