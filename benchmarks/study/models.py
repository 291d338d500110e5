"""Print how much more accurate one run's model is than another's, on the same questions.

python benchmarks/study/models.py runs/smollm3 runs/main/gsm8k
"""

import argparse
from pathlib import Path

from markdown import gain, share, table
from strategies import finished


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument(
        "other", type=Path, help="a run of the same strategies on the same questions"
    )
    args = parser.parse_args()
    ours, theirs = finished(args.run), finished(args.other)
    rows = []
    for label in ours:
        own, other = ({r.problem.id: bool(r.correct) for r in run[label]} for run in (ours, theirs))
        if own.keys() != other.keys():
            raise SystemExit(
                f"The runs have `{label}` on different questions; give both one --limit."
            )
        paired = [other[question] for question in own]
        rows.append([f"`{label}`", share(own.values()), share(paired), gain(own.values(), paired)])
    table(f"{len(own)} questions", ["Strategy", str(args.run), str(args.other), "Difference"], rows)


if __name__ == "__main__":
    main()
