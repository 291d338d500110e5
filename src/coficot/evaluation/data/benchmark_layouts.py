"""The benchmarks' own layouts, recognised by their columns and rewritten with the usual ones."""

import hashlib
import re
from collections.abc import Callable
from string import ascii_uppercase
from typing import Any

from coficot.evaluation.data.columns import ANSWER
from coficot.evaluation.data.problem import spelled_out
from coficot.tables import Row, as_text, text_at

Changes = dict[str, Any]


_WRONG_ANSWER = re.compile(
    r"(?:(?:incorrect|wrong|false)_?(?:answer|option|choice)|distractor)s?_?\d*"
)


def rewrite(row: Row) -> Row:
    for needed, changes in _LAYOUTS:
        if needed <= row.cells.keys():
            cells = {**row.cells, **changes(row)}
            if "kind" in row.cells:
                cells["kind"] = row.cells["kind"]
            return Row(row.place, cells, row.semicolons)
    return row


def with_wrong_answers_as_options(row: Row, question: str, gold_column: str) -> Row:
    """GPQA and SciQ give the right answer and the wrong ones in columns of their own."""
    wrong: list[object] = []
    for name in filter(_WRONG_ANSWER.fullmatch, row.cells):
        value = row.cells[name]
        if isinstance(value, str) and name.endswith("s"):
            value = spelled_out(value.strip()) or value.split(";")
        wrong += value if isinstance(value, list) else [value]
    others = {text for value in wrong if (text := as_text(value, row, "incorrect answer"))}
    if not others or not (right := text_at(row, gold_column)):
        return row
    # By hash, so that the order gives nothing away and is the same in every run.
    options = sorted(
        {right, *others}, key=lambda text: hashlib.sha256(f"{question}\n{text}".encode()).digest()
    )
    changes = {"choices": options, gold_column: _letter(options.index(right))}
    return Row(row.place, {**row.cells, **changes}, row.semicolons)


def _mgsm_on_hub(row: Row) -> Changes:
    """`answer` is the worked solution, and null in the test split."""
    number = row.cells["answer_number"]
    return {} if number in (None, "") else {"answer": number}


def _medmcqa(row: Row) -> Changes:
    options = [row.cells[f"op{letter}"] for letter in "abcd"]
    return {"choices": options, "answer": row.cells["cop"]}


def _belebele(row: Row) -> Changes:
    number = text_at(row, "correct_answer_num") or ""
    return {
        "passage": row.cells["flores_passage"],
        "choices": [row.cells.get(f"mc_answer{place}") for place in "1234"],
        "answer": dict(zip("1234", "ABCD", strict=True)).get(number, number),
    }


def _race(row: Row) -> Changes:
    return {"passage": row.cells["article"]}


def _verl(row: Row) -> Changes:
    """Training sets for verl keep the gold answer beside the way to reward it."""
    reward = row.cells["reward_model"]
    is_only_gold = isinstance(reward, dict) and not ANSWER.named_in(row.cells, None)
    return {"answer": row.cells["reward_model"].get("ground_truth")} if is_only_gold else {}


def _svamp(row: Row) -> Changes:
    """The body often stops in the middle of a sentence that the question finishes."""
    question = text_at(row, "question")
    joined = question and f"{text_at(row, 'body') or ''} {question}"
    return {"question": joined, "kind": "number" if "equation" in row.cells else None}


def _math(row: Row) -> Changes:
    """MATH-500 has an `answer` column; in the full set it is the solution's last box."""
    if "answer" in row.cells:
        return {"kind": "math"}
    solution = text_at(row, "solution") or ""
    return {"kind": "math", "answer": _last_box(solution) or solution}


def _last_box(solution: str) -> str | None:
    start = max(solution.rfind("\\boxed"), solution.rfind("\\fbox"))
    opening = re.match(r"\\[a-z]+\s*(\{|[^$]+)", solution[start:]) if start >= 0 else None
    if opening is None or opening[1] != "{":
        return opening[1] if opening else None
    inside, depth = solution[start + opening.end() :], 1
    for mark in re.finditer(r"\\.|[{}]", inside):
        depth += {"{": 1, "}": -1}.get(mark[0], 0)
        if depth == 0:
            return inside[: mark.start()]
    return None


def _arc(row: Row) -> Changes:
    question = row.cells["question"]
    if not isinstance(question, dict):
        return {}
    return {"question": question.get("stem"), "choices": question.get("choices")}


def _agieval(row: Row) -> Changes:
    """`answer` is for its tasks without options, and null in the others."""
    return {"answer": row.cells.get("answer") or row.cells["label"]}


def _agieval_on_hub(row: Row) -> Changes:
    """The hub's copy has each question inside a prompt, and the gold as a list of indices."""
    prompt, found, _ = (text_at(row, "query") or "").rpartition(" Answer Choices: ")
    gold = row.cells["gold"]
    if not found or not isinstance(gold, list) or len(gold) != 1:
        return {}
    passage, _, question = prompt.rpartition("Q: ")
    return {"passage": passage, "question": question, "gold": _letter(gold[0])}


def _mmlu_on_hub(row: Row) -> Changes:
    """Only with exactly its columns: in anyone else's file a number may count from 1."""
    return {"answer": _letter(row.cells["answer"])} if len(row.cells) == 4 else {}


def _letter(index: object) -> object:
    return ascii_uppercase[index] if type(index) is int and 0 <= index < 26 else index


def _big_bench(row: Row) -> Changes:
    """Date understanding is asked without its options, as the task's file says."""
    scores = row.cells["target_scores"]
    right = [text for text, score in scores.items() if score == 1] if type(scores) is dict else []
    if len(right) != 1:
        raise row.error("'target_scores' must give the score 1 to exactly one answer.")
    if "MM/DD/YYYY" in (text_at(row, "input") or ""):
        return {"answer": right[0], "kind": "date"}
    # The right option is usually listed first, which would give it away.
    options = sorted(scores)
    return {"answer": _letter(options.index(right[0])), "choices": options}


_LAYOUTS: tuple[tuple[set[str], Callable[[Row], Changes]], ...] = (
    ({"body", "question"}, _svamp),
    ({"problem", "solution", "level"}, _math),
    ({"question", "answerkey"}, _arc),
    ({"passage", "question", "options", "label"}, _agieval),
    ({"query", "choices", "gold"}, _agieval_on_hub),
    ({"question", "subject", "choices", "answer"}, _mmlu_on_hub),
    ({"input", "target_scores"}, _big_bench),
    ({"question", "answer_number"}, _mgsm_on_hub),
    ({"question", "opa", "opb", "opc", "opd", "cop"}, _medmcqa),
    ({"flores_passage", "question", "correct_answer_num"}, _belebele),
    ({"article", "question", "options"}, _race),
    ({"prompt", "reward_model"}, _verl),
)
