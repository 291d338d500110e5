"""Would a small multilingual classifier route better than the rules alone?

python benchmarks/routing_classifier.py

A logistic regression on sentence embeddings gives a second opinion on the prompts that the rules
call unclear. It is fitted on the development prompts, with the threshold that adds wrong votes for
1% of their passing ones in cross-validation. It then routes the held-out prompts.
"""

import time
import tomllib

import numpy as np
import torch
from routing import PROMPTS, messages_of, route_of, share
from transformers import AutoModel, AutoTokenizer

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
WRONG_VOTES = 0.01
FOLDS = 5
RIDGE = 0.03


def labelled(path):
    routes = tomllib.loads(path.read_text(encoding="utf-8"))
    return [
        (prompt, route == "vote", group)
        for route, groups in routes.items()
        for group, prompts in groups.items()
        for prompt in prompts
    ]


@torch.inference_mode()
def embed(prompts):
    """One at a time, as a server would. Also the processor seconds that each took."""
    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)
    vectors, started = [], time.process_time()
    for prompt in prompts:
        text = "\n".join(message["content"] for message in messages_of(prompt))
        tokens = tokenizer(text, truncation=True, max_length=128, return_tensors="pt")
        mean = model(**tokens).last_hidden_state[0].mean(0)
        vectors.append([*(mean / mean.norm()).tolist(), 1.0])
    return np.array(vectors), (time.process_time() - started) / len(prompts)


def fit(vectors, votes):
    """By Newton's method."""
    weights, penalty = np.zeros(vectors.shape[1]), RIDGE * np.eye(vectors.shape[1])
    for _ in range(12):
        chance = 1 / (1 + np.exp(-vectors @ weights))
        curvature = (vectors.T * chance * (1 - chance)) @ vectors + penalty
        weights -= np.linalg.solve(curvature, vectors.T @ (chance - votes) + penalty @ weights)
    return weights


def threshold(vectors, votes, unclear):
    fold, scores = np.arange(len(votes)) % FOLDS, np.zeros(len(votes))
    for left_out in (fold == number for number in range(FOLDS)):
        scores[left_out] = vectors[left_out] @ fit(vectors[~left_out], votes[~left_out])
    return np.sort(scores[unclear & ~votes])[::-1][round(WRONG_VOTES * sum(~votes))]


def main():
    known = [row for path in sorted(PROMPTS.glob("development_*")) for row in labelled(path)]
    fresh = labelled(PROMPTS / "held_out.toml")
    prompts, right, groups = zip(*known, *fresh, strict=True)
    vectors, seconds = embed(prompts)
    routes = [*map(route_of, prompts)]
    rules = np.array([route.task is not None for route in routes])
    unclear = np.array([route.reason == "unclear" for route in routes])
    right, groups, held_out = (
        np.array(right),
        np.array(groups),
        np.arange(len(prompts)) >= len(known),
    )

    fitted = vectors[~held_out], right[~held_out]
    classifier = vectors @ fit(*fitted) > threshold(*fitted, unclear[~held_out])
    routers = {"Rules": rules, "With the classifier": rules | (unclear & classifier)}
    print("| Router | Prompts | Missed votes | Wrong votes |\n|---|---|--:|--:|")
    for name, voted in routers.items():
        for group in (*dict.fromkeys(groups[held_out]), "all"):
            among = held_out & ((groups == group) | (group == "all"))
            missed, wrong = ~voted[among & right], voted[among & ~right]
            print(f"| {name} | {group} | {share(missed)} | {share(wrong)} |")
    print(f"\nFitted on {len(known)} prompts. An embedding took {1000 * seconds:.0f} ms.")


if __name__ == "__main__":
    main()
