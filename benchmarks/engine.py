"""The embedded engine beside llama.cpp and transformers, each in a process of its own. Linux, CPU.

python benchmarks/engine.py gsm8k/test.jsonl banking77/test.csv --llama-python VENV/bin/python

It needs the `dev` extra, the test sets of GSM8K and Banking77, and llama.cpp built for this CPU:

python -m venv VENV && VENV/bin/pip install --no-binary llama-cpp-python llama-cpp-python

- Each engine has all cores, the same prompt tokens and an empty cache. The time runs from the
  request to the last token, with the prompt and without loading.
- Chains answer GSM8K's first question at a temperature of 0.8, in one batch that shares its prompt.
  They are cut at 48 tokens, and long ones at 192. Only each chain's tokens up to its end count.
- Rows are a seeded sample of Banking77, after a prompt that lists the 77 labels. coficot writes
  each label greedily under a constraint. llama.cpp reads the shared prompt once, takes 32 rows at a
  time, and is handed those labels token by token, so it pays nothing for a grammar.
- 3 chains and the schema's cost are medians of three runs, and the rest are single runs.
- A start runs from the launch of the process to the end of one pass.
- Peak GiB is resident memory, mapped files included.
- KL is the mean over the tokens of four whole chains that coficot wrote, from the bfloat16 model's
  distribution to the one that each token was drawn from, both before temperature.
- The probe's cost is the median over passes that take turns with and without it, because whole runs
  differ by more than it does.
"""

import argparse
import csv
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from coficot.backends.local import DEFAULT_MODEL, LocalSettings

HERE = Path(__file__).resolve().parent


def arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("gsm8k", type=Path, help="GSM8K as JSON Lines; its first questions are used")
    add("banking77", type=Path, help="Banking77 as CSV; a seeded sample of its messages is used")
    add("--llama-python", required=True, help="a Python with llama-cpp-python, built for this CPU")
    add("--gguf-dir", type=Path, default=Path(tempfile.gettempdir()), help="keeps the Q8_0 file")
    add("--model", default=DEFAULT_MODEL, help="a SmolLM2 or SmolLM3 model")
    add("--precision", default="auto", help="coficot's")
    add("--max-tokens", type=int, default=48, help="a chain; a long one has four times as many")
    add("--rows", type=int, default=200)
    add("--repeats", type=int, default=3, help="of the quick works, whose median counts")
    add("--kl-chains", type=int, default=4, help="whole chains, each on another question")
    return parser.parse_args()


def run(script, job, python=sys.executable, **environment):
    """The script's result, and the seconds from its start to the moment that it calls `ready`."""
    print(f"{script} {job.get('only', '')}", file=sys.stderr)
    start = time.time()
    done = subprocess.run(
        [python, HERE / script],
        input=json.dumps(job),
        text=True,
        capture_output=True,
        env=os.environ | environment,
    )
    if done.returncode:
        sys.exit(f"{script} failed:\n{done.stderr[-2000:]}")
    result = json.loads(done.stdout.splitlines()[-1])
    return result | {"seconds": result.get("ready", start) - start}


def q8_file(job, folder):
    path = folder / f"{job['model'].split('/')[-1]}-Q8_0.gguf"
    if not path.exists():
        sys.path.insert(0, str(HERE.parent))
        from tests.support.gguf import write_gguf

        folder.mkdir(parents=True, exist_ok=True)
        write_gguf(job["model"], path.with_suffix(".part"), quantise=True, revision=job["revision"])
        path.with_suffix(".part").rename(path)
    return str(path)


def make_job(options, scratch):
    lines = options.gsm8k.read_text(encoding="utf-8").splitlines()[: max(options.kl_chains, 1)]
    with options.banking77.open(encoding="utf-8", newline="") as file:
        table = list(csv.DictReader(file))
    short, repeats = options.max_tokens, options.repeats
    return {
        "model": options.model,
        "revision": LocalSettings().for_model(options.model).revision,
        "precision": options.precision,
        "temperature": 0.8,
        "questions": [json.loads(line)["question"] for line in lines],
        "waves": {
            "3 chains": {"chains": 3, "max_tokens": short, "repeats": repeats},
            "3 long chains": {"chains": 3, "max_tokens": 4 * short, "repeats": 1},
            "40 chains": {"chains": 40, "max_tokens": short, "repeats": 1},
        },
        "repeats": repeats,
        "texts": [row["text"] for row in random.Random(0).sample(table, options.rows)],
        "labels": sorted({row["category"] for row in table}),
        "kl_chains": options.kl_chains,
        "logprobs_file": str(scratch / "logprobs.pt"),
    }


def rate(row):
    return row["count"] / row["seconds"]


def print_report(job, ours, llama, reference, starts):
    rows = ours["labelled"]
    print(
        f"**{job['model']}** in {ours['precision']} on {ours['machine']}, beside "
        f"llama-cpp-python {llama['version']}. The question has {len(ours['prompt'])} tokens. "
        f"The rows share {ours['shared']}; a row has a mean of "
        f"{sum(len(p) - ours['shared'] for p, _ in rows) / len(rows):.0f} more, and its label "
        f"{sum(len(label) for _, label in rows) / len(rows):.1f}.\n"
    )
    print("| Work | coficot | llama.cpp, Q8_0 | Ratio | Peak GiB |\n|---|--:|--:|--:|--:|")
    for name, mine in ours["works"].items():
        peer, unit = llama["works"][name], "rows/s" if name.endswith("rows") else "tokens/s"
        print(
            f"| {name} | {rate(mine):.1f} {unit} | {rate(peer):.1f} {unit} "
            f"| {rate(mine) / rate(peer):.2f}× | {mine['peak']:.1f} and {peer['peak']:.1f} |"
        )
    print("\n| Start | Seconds | Peak GiB |\n|---|--:|--:|")
    for name, start in starts.items():
        print(f"| {name} | {start['seconds']:.1f} | {start['peak']:.1f} |")
    print(f"\n- With a schema, 40 chains run at {ours['schema']:.2f}× their rate without one.")
    print(f"- A probe on three layers changes the time of a pass by {ours['probe']:+.1%}.")
    if kl := reference["kl"]:
        print(f"- Mean KL from the bfloat16 model: {kl['mean']:.4f} on {kl['tokens']} tokens.")


def main():
    options = arguments()
    with tempfile.TemporaryDirectory() as scratch:
        job = make_job(options, Path(scratch))
        gguf = q8_file(job, options.gguf_dir)
        only_start, empty_cache = job | {"only": "start"}, {"HF_ASSETS_CACHE": scratch}
        # Each of the timed later starts follows one that has read the same files.
        run("engine_transformers.py", only_start)
        starts = {
            "transformers": run("engine_transformers.py", only_start),
            "coficot, first": run("engine_ours.py", only_start, **empty_cache),
            "coficot, second": run("engine_ours.py", only_start, **empty_cache),
        }
        ours = run("engine_ours.py", job, **empty_cache)
        tokens = {name: ours[name] for name in ("prompt", "labelled", "shared")}
        llama = run("engine_llama.py", job | tokens | {"gguf": gguf}, options.llama_python)
        print_report(job, ours, llama, run("engine_transformers.py", job), starts)


if __name__ == "__main__":
    main()
