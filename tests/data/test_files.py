"""A file as people save it gives the clean file's problems, or a message with the cause."""

import gzip
import json

import pytest

from coficot.errors import InputError
from coficot.evaluation.data import Problem, load_dataset
from coficot.tables import limits

CSV = 'id,question,answer\na,"Half of 5, at the café?",2.5\nb,3 - 7?,-4\n'
ROWS = [
    {"id": "a", "question": "Half of 5, at the café?", "answer": 2.5},
    {"id": "b", "question": "3 - 7?", "answer": -4},
]
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)
CLEAN = [Problem("a", "Half of 5, at the café?", "2.5"), Problem("b", "3 - 7?", "-4")]

SAVES = {
    "clean.csv": CSV,
    "windows.CSV": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "title.csv": "Week 3 quiz,,\n\n" + CSV,
    "empty-rows.csv": CSV.replace("\nb", "\n\n,,\nb") + "\n\n",
    "header-case.csv": CSV.replace("id,question,answer", "ID, Question ,Correct Answer"),
    "header-again.csv": CSV.replace("\nb", "\nid,question,answer\nb"),
    "empty-column.csv": CSV.replace("\n", ",\n"),
    "pandas.csv": ',id,question,answer\n0,a,"Half of 5, at the café?",2.5\n1,b,3 - 7?,-4.0\n',
    "german.csv": "sep=;\nid;question;answer\na;Half of 5, at the café?;2,5\nb;3 - 7?;−4\n",
    "tabs.tsv": "id\tquestion\tanswer\na\tHalf of 5, at the café?\t2.5\nb\t3 - 7?\t-4",
    "invisible.csv": CSV.replace("é", "e\u0301").replace("3 - 7", "3\xa0-\xa07"),
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "clean.jsonl": JSONL,
    "joined.jsonl": "\ufeff" + JSONL.replace("\n", "\r\n\r\n\ufeff"),
    "lines.json": JSONL,
    "list.json": json.dumps(ROWS),
    "list.jsonl": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"version": 2, "data": ROWS}),
}


@pytest.mark.parametrize("name", SAVES)
def test_every_save_gives_the_same_problems_and_hash(save, name):
    dataset = load_dataset(save(name, SAVES[name]))
    assert list(dataset.problems) == CLEAN
    assert dataset.sha256 == load_dataset(save("reference.csv", CSV)).sha256


FAULTS = {
    "empty.csv": ("", "is empty"),
    "header-only.csv": ("question,answer\n", "no questions"),
    "no-header.csv": ("frage,antwort\n1+1?,2\n", "--question-column"),
    "two-meanings.csv": ("question,answer,gold\n1+1?,2,3\n", "row 2: both 'answer' and 'gold'"),
    "twice.csv": ("question,answer,Answer\n1+1?,2,3\n", "two columns"),
    "unquoted.csv": (CSV + "c,Add 1, 2,3\n", "row 4: it has 4 cells"),
    "short.csv": (CSV + "c,Add 1\n", "row 4: it has 2 cells"),
    "open-quote.csv": (CSV + 'c,"Add 1,2\nd,Add 2,3\n', "row 4: a quoted cell"),
    "no-question.csv": (CSV + "c,,3\n", "row 4: 'question' is empty"),
    "totals.csv": (CSV + ",Total,-1.5\n", "row 4: 'Total' is not a question"),
    "sorted.csv": ("1+1?,2\nquestion,answer\n2+2?,4\n", "row 1 looks like a question"),
    "same-id.csv": (CSV + "a,1+1?,2\n", "row 4: the id 'a' is already"),
    "kind.csv": ("question,kind\n1+1?,\x1b[31m\n", "use one of number"),
    "latin.csv": (CSV.encode("cp1252"), "not UTF-8"),
    "unicode.txt": (CSV.encode("utf-16"), "not UTF-8"),
    "cut.csv.gz": (gzip.compress(CSV.encode())[:-9], "cut short"),
    "cut.jsonl": (JSONL[:-5], "line 2, column"),
    "strings.json": ('["1+1?"]', "item 1: '1+1?' is not an object"),
    "nested.jsonl": ('{"question": {"text": "1+1?"}}', "one text or number"),
    "repeated.jsonl": ('{"question": "1+1?", "answer": 2, "answer": 3}', "two different values"),
    "renamed.jsonl": (JSONL + '{"question": "1+1?", "target": 2}', "line 3: its answer is in"),
    "latex.jsonl": (r'{"question": "Half?", "answer": "\frac{1}{2}"}', "lost a backslash"),
    "deep.json": ("[" * 100_000, "limit of 64 levels"),
    "deeper.jsonl": ('{"question": "?", "x": ' + "[" * 70 + "]" * 70 + "}", "limit of 64 levels"),
    "long.csv": ("question\n" + "x" * 1_000_001, "limit of 1,000,000 characters"),
    "old.xls": (b"\xd0\xcf\x11\xe0", "save it as one of"),
    "renamed.xlsx": (CSV, "cannot be read as a workbook"),
    "renamed.parquet": (CSV, "cannot be read as Parquet"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named(refusal, name):
    content, cause = FAULTS[name]
    assert cause in refusal(name, content)


@pytest.mark.parametrize(
    ("limit", "name", "content"),
    [
        ("MAX_FILE_BYTES", "a.csv", CSV),
        ("MAX_FILE_BYTES", "a.jsonl.gz", gzip.compress(b"\n" * 5000)),
        ("MAX_DOCUMENT_BYTES", "a.json", JSONL),
        ("MAX_JSON_LINE", "a.jsonl", JSONL),
        ("MAX_TABLE_LINE", "a.csv", CSV),
        ("MAX_ROWS", "a.csv", CSV + "\n" * 30),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "gzip",
)
def test_each_limit_is_enforced(monkeypatch, refusal, limit, name, content):
    monkeypatch.setattr(limits, limit, 30)
    assert "over the limit" in refusal(name, content)


def test_flags_name_the_columns(read, refusal):
    table = "Nr,Frage,Lösung,answer\n7,1+1?,2,x\n"
    assert read("a.csv", table, question="frage", answer="Lösung", id="Nr") == [
        Problem("7", "1+1?", "2")
    ]
    assert "no column named 'gold'" in refusal("a.csv", table, question="Frage", answer="gold")


def test_gold_answers_are_optional(read):
    assert read("a.csv", "question\n1+1?\n") == [Problem("0", "1+1?")]
    assert [p.answer for p in read("a.csv", "question,answer\n1+1?,\n1-1?,0\n")] == [None, "0"]


def test_a_passage_stays_with_its_question(read):
    (problem,) = read("a.csv", "context,question\nx is 2.,What is 2x?\n")
    assert problem.question == "x is 2.\n\nWhat is 2x?"


def test_a_sample_is_seeded_ordered_and_nested(save):
    path = save("a.csv", "question\n" + "".join(f"{n}?\n" for n in range(100)))

    def ids(**choice):
        return [int(problem.id) for problem in load_dataset(path, **choice).problems]

    assert ids(limit=3) == [0, 1, 2]
    assert ids(sample=5) == sorted(ids(sample=5)) != ids(sample=5, seed=1)
    assert len(ids(sample=5)) == 5
    assert set(ids(sample=5)) < set(ids(sample=20))
    whole, part = load_dataset(path), load_dataset(path, limit=3)
    assert (part.sha256, part.total) == (whole.sha256, 100)
    with pytest.raises(InputError, match="at least 1"):
        ids(limit=0)


def test_a_fault_past_the_limit_still_shows(save):
    with pytest.raises(InputError, match="row 4"):
        load_dataset(save("a.csv", CSV + "c,,3\n"), limit=1)


def test_the_hash_follows_the_gold_answers(save):
    changed = load_dataset(save("a.csv", CSV.replace("-4", "4")))
    assert changed.sha256 != load_dataset(save("b.csv", CSV)).sha256
