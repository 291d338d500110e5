"""A deterministic model and scorers. The fixtures hold their replies, so do not change them."""

import json
import random
import re

from coficot import Completion
from tests.support.mock_server import Http, MockServer

CHANCES_OF_BEING_RIGHT = (0.98, 0.72, 0.5, 0.3)


def question(number):
    return f"What is {number} + {number}?"


def _random(*parts):
    return random.Random(json.dumps(parts))


def _number(text):
    return int(re.search(r"What is (\d+) \+", text)[1])


def reply(messages, seed):
    """Solves, predicts steps, reviews and repairs. `number % 4` sets a question's difficulty."""
    prompt = "\n".join(message["content"] for message in messages)
    number, last = _number(prompt), messages[-1]["content"]
    right, luck = 2 * number, _random(prompt, seed)
    if "How many reasoning steps" in last:
        return str(3 + number % 4)
    if "Verdict:" in last:
        if (f"The answer is {right}." in last) == (luck.random() < 0.85):
            return "It holds.\nVerdict: correct"
        flaw = "part 2 is incorrect" if "part N" in last else "incorrect"
        return f"The sum is off.\nVerdict: {flaw}"
    answer = right
    if luck.random() > CHANCES_OF_BEING_RIGHT[number % 4]:
        answer += 1 + int(3 * luck.random() ** 2)
    tag = int(1000 * luck.random())
    steps = [f"Take {number}, in way {tag}.", f"Doubling gives {answer}.", f"Check {tag}."]
    text = "".join(f"Step {n}: {step}\n" for n, step in enumerate(steps, 1))
    return text + ("I am lost" if luck.random() < 0.04 else f"The answer is {answer}.")


def chain_score(question, text):
    is_right = f"The answer is {2 * _number(question)}." in text
    return round(0.05 + 0.3 * is_right + 0.6 * _random(text).random(), 3)


def step_scores(question, steps):
    def score(step):
        is_wrong = "gives" in step and f"gives {2 * _number(question)}." not in step
        return round((0.05 if is_wrong else 0.45) + 0.5 * _random(step, steps).random(), 3)

    return [score(step) for step in steps]


class Generator:
    """`reply` in process. A token is a word."""

    def __init__(self):
        self.requests = []

    async def generate(self, requests):
        self.requests += requests
        for request in requests:
            text = reply(request.messages, request.seed)
            for stop in request.sampling.stop:
                text = text.partition(stop)[0]
            words = re.findall(r"\s*\S+", text)
            kept = words[: request.sampling.max_tokens]
            prompt = sum(len(message["content"].split()) for message in request.messages)
            yield Completion(request, "".join(kept), prompt, len(kept), truncated=kept != words)


def model_server():
    """`reply` behind vLLM's dialect, where samples share calls and repairs use a prefill."""
    return MockServer(lambda body, seed: reply(body["messages"], seed), dialect="vllm")


def reward_server():
    """vLLM's scoring routes, for the checkpoints `orm` and `prm`."""

    def logits(ids):
        return [round(4 * _random(ids).random() - 1.5, 3)]

    def classify(body):
        return Http(200, {"data": [{"probs": logits(body["input"])}]})

    def pooling(body):
        ids = body["input"]
        return Http(200, {"data": [{"data": [logits(ids[: n + 1]) for n in range(len(ids))]}]})

    routes = {"/classify": classify, "/pooling": pooling}
    return MockServer(dialect="vllm", models=("orm", "prm"), routes=routes)
