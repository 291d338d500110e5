"""The commands that made the stored fixtures, and that the tests run again on copies of them."""

CALIBRATED = ["--config", "calibration/calibrated.toml"]
REPLAYED = (
    "adaptive,paper,resample,cot,vote,weighted-vote,best-of-k,self-refine,self-refine-vote,"
    "beta,esc,doubling,adaptive:effort=low,adaptive:effort=high,adaptive:score_agreement=false,"
    "vote:k=5"
)
REPLAYS = {
    "recorded order": [],
    "shuffled": ["--shuffles", 5],
    "unscored": ["--shuffles", 3, "--orm", "none", "--seed", 1],
    "token confidence": ["--shuffles", 3, "--orm", "confidence", "--prompt-tokens", 200],
}


def _set(*settings):
    return [word for setting in settings for word in ("--set", setting)]


def eval_run(model):
    strategies = "paper,resample,self-refine,self-refine-vote,adaptive,vote,best-of-k"
    return [
        *("eval", "quiz.jsonl", "--out", "run", "--base-url", model.url, "--k", 6),
        *("--strategy", strategies, "--pool", "--json"),
        *_set("price_input=0.5", "price_output=2"),
    ]


def eval_with_rewards(model, rewards):
    return [
        *("eval", "quiz.jsonl", "--out", "reward-run", "--base-url", model.url, "--k", 4),
        *("--strategy", "paper,weighted-vote", "--limit", 2, "--orm", "orm", "--prm", "prm"),
        *_set(f"orm_url={rewards.url}", f"prm_url={rewards.url}", "logprobs=true"),
        "--json",
    ]


def steps(model):
    options = ["--prm", "self", "--base-url", model.url, "--json"]
    return ["steps", "solutions.jsonl", "--out", "steps-run", *options]


def solve(model):
    return ["solve", "What is 7 + 7?", "--config", "config.toml", "--base-url", model.url, "--json"]


def replay(name):
    return ["replay", "pool.jsonl.gz", "--strategy", REPLAYED, *REPLAYS[name], "--json"]


def calibrate():
    return [
        *("calibrate", "digits.jsonl", "--out", "calibration", "--model", "digits", "--json"),
        *("--k", 8, "--max-tokens", 2, "--temperature", 5),
        *_set("device=cpu", "precision=exact", "cache_gb=0.02", "top_p=1", r"answer_pattern=^(\d)"),
    ]


def solve_with_probe():
    return ["solve", "How much is it?", *CALIBRATED, "--strategy", "weighted-vote", "--json"]
