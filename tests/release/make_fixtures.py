"""Made the runs, pool and calibration of tests/release/fixtures with release 0.1.1.

git worktree add ../released 40f3ef9
PYTHONPATH=../released/src python -m tests.release.make_fixtures
"""

import gzip
import json
import os
import random
import shutil
import subprocess
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

import coficot
from tests.release import commands, standins
from tests.release.compare import FIXTURES

RELEASE = "40f3ef9"
TEMPLATE = "{% for m in messages %}{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}"
CONFIG = """\
format = 1
strategy = "paper"
k = 5
max-tokens = 200
step_cuts = [3, 5]
price_input = 0.15
price_output = 0.60
budget_money = 0.5

[extra_body]
top_k = 20

[judge]
model = "mock"
price_input = 2.50
price_output = 10.00

[prompts]
solve = "Number the steps, and end with {form}."
"""


def run(*arguments):
    command = [sys.executable, "-m", "coficot", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def save_json(name, value):
    Path(name).write_text(json.dumps(value, indent=1) + "\n")


def save_lines(name, rows):
    text = "".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows).encode()
    Path(name).write_bytes(gzip.compress(text, mtime=0) if name.endswith(".gz") else text)


def save_tokenizer(folder, core):
    tokenizer = hf.PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="<|end|>", chat_template=TEMPLATE
    )
    tokenizer.save_pretrained(folder)


def make_reward_checkpoints():
    """A served reward model needs only its config and its tokenizer."""
    words = ["?", "Step", "answer", "gives", "\n", *"0123456789"]
    for folder, head in (("orm", "Sequence"), ("prm", "Token")):
        core = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "?"))
        core.pre_tokenizer = pre_tokenizers.Sequence(
            [
                pre_tokenizers.Split(" ", "removed"),
                pre_tokenizers.Split("\n", "isolated"),
                pre_tokenizers.Digits(individual_digits=True),
            ]
        )
        save_tokenizer(folder, core)
        architectures = [f"LlamaFor{head}Classification"]
        save_json(f"{folder}/config.json", {"model_type": "llama", "architectures": architectures})


def make_server_runs(model, rewards):
    rows = (
        {"id": f"q{n}", "question": standins.question(n), "answer": 2 * n} for n in (5, 7, 4, 6)
    )
    save_lines("quiz.jsonl", rows)
    run(*commands.eval_run(model))
    make_reward_checkpoints()
    run(*commands.eval_with_rewards(model, rewards))

    solutions = [
        {"problem": standins.question(n), "steps": ["Add.", f"The answer is {2 * n + n % 2}."]}
        | {"label": 1 if n % 2 else -1}
        for n in range(6)
    ]
    save_lines("solutions.jsonl", solutions)
    Path("steps.json").write_text(run(*commands.steps(model)))

    Path("config.toml").write_text(CONFIG)
    Path("trace.json").write_text(run(*commands.solve(model)))


def make_pool():
    def entry(number):
        asked, samples = standins.question(number), []
        for seed in range(24):
            text = standins.reply([{"content": asked}], seed)
            luck = random.Random(text).random()
            sample = {"text": text, "tokens": 40 + int(200 * luck), "logprob": round(-luck, 3)}
            samples.append(sample | {"score": standins.chain_score(asked, text)})
        gold = {"answer": str(2 * number), "kind": "number"}
        return {"id": str(number), "question": asked, **gold, "samples": samples}

    save_lines("pool.jsonl.gz", map(entry, range(16)))
    replays = ({"name": n, **json.loads(run(*commands.replay(n)))} for n in commands.REPLAYS)
    save_lines("replays.jsonl", replays)


def make_calibration():
    """With a tiny random model that writes only ones and twos. Its answer is its first digit."""
    core = Tokenizer(models.BPE({"1": 0, "2": 1}, []))
    core.decoder = decoders.Fuse()
    save_tokenizer("digits", core)
    torch.manual_seed(0)
    config = hf.LlamaConfig(
        vocab_size=3,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        initializer_range=0.15,
        bos_token_id=None,
        eos_token_id=2,
    )
    hf.LlamaForCausalLM(config).save_pretrained("digits")
    # A folder's revision comes from its files' dates, which an archive keeps only roughly.
    os.utime("digits/model.safetensors", (0, 0))
    rows = ({"question": f"How much is item #{n}?", "answer": 1 + (n % 4 == 0)} for n in range(60))
    save_lines("digits.jsonl", rows)
    run(*commands.calibrate())
    for file in map(Path, ("calibration/calibrated.toml", "calibration/calibration.json")):
        file.write_text(file.read_text().replace(f"{Path.cwd()}/", ""))
    Path("probe-trace.json").write_text(run(*commands.solve_with_probe()))

    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    names = ("digits", "digits.jsonl", "calibration", "probe-trace.json")
    with tarfile.open("embedded.tar.xz", "w:xz") as archive:
        for name in names:
            archive.add(name, filter=anonymous)
    for path in map(Path, names):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def main():
    source = Path(coficot.__file__).parent
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=source, text=True)
    if not commit.startswith(RELEASE):
        sys.exit(f"{source} is not the release; put the src of {RELEASE} on PYTHONPATH.")
    os.environ["PYTHONPATH"] = str(source.parent)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        with standins.model_server() as model, standins.reward_server() as rewards:
            make_server_runs(model, rewards)
        make_pool()
        make_calibration()
        left_out = shutil.ignore_patterns("*.lock", "*-shm", "*-wal")
        shutil.copytree(".", FIXTURES, ignore=left_out, dirs_exist_ok=True)


if __name__ == "__main__":
    main()
