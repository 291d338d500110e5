"""The user's cells come back as they were, and a model's text never becomes a formula."""

import datetime
import gzip
import json
from decimal import Decimal

import pyarrow as pa
import pytest
from openpyxl import Workbook, load_workbook
from pyarrow import parquet

from tests.jobs.harness import read_csv, tickets, write_csv

ODD = ["007", " padded ", "1e5", "=1+1", "-", 'say "hi", ok', "a\r\nb\rc", "é\u00a0😀", "", "NaN"]


def read(path):
    if path.suffix == ".xlsx":
        header, *rows = load_workbook(path).active.values
        return [dict(zip(header, row, strict=True)) for row in rows]
    if path.suffix == ".parquet":
        return parquet.read_table(path).to_pylist()
    if path.suffix == ".json":
        return json.loads(path.read_text())
    if path.suffix in (".jsonl", ".gz"):
        text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        return [json.loads(line) for line in text.splitlines()]
    return read_csv(path, delimiter="\t" if path.suffix == ".tsv" else ",")


@pytest.mark.parametrize("ending", ["csv", "tsv", "jsonl", "json", "xlsx", "parquet", "jsonl.gz"])
def test_text_survives_the_way_out_and_in_again(run, ending):
    given = [{"code": code, "text": f"Ticket #{3 * n}."} for n, code in enumerate(ODD)]
    there = run(given, out=f"there.{ending}").path
    back = run(there, "--prefix", "again_", out="back.csv").rows
    # XML has one kind of line break.
    expected = [code.replace("\r\n", "\n").replace("\r", "\n") for code in ODD]
    codes = [row["code"] or "" for row in read(there)]
    assert codes in (ODD, ending == "xlsx" and expected)
    # Only a CSV or a TSV could have meant it as a formula.
    codes[3] = "=1+1" if ending.endswith("sv") else "'=1+1"
    assert [row["code"] for row in back] == codes
    assert read(there)[0]["coficot_review"] == ("false" if ending.endswith("sv") else False)
    assert back[0]["again_answer"] == back[0]["coficot_answer"] == "billing"


@pytest.mark.parametrize(
    "lines",
    [
        ["id,text\n", "1, Ticket #0. \n"],
        ["\ufeffid;text\r\n", "1,5;Ticket #0.\r\n"],
        [",note,text,note,\n", "0,a,Ticket #0.,b,\n"],
        ["text\n", "Ticket #0.\n", "text\n"],
    ],
    ids=["spaces", "from Excel", "unnamed and repeated columns", "a cell like its header"],
)
def test_a_csv_is_written_back_line_for_line(run, server, tmp_path, lines):
    server.reply = lambda body, seed: "Answer: billing"
    (table := tmp_path / "in.csv").write_bytes("".join(lines).encode())
    written = run(table).path.read_bytes().decode().splitlines(keepends=True)
    for old, new in zip(lines, written, strict=True):
        cells = old.rstrip("\r\n")
        assert new.startswith(cells + ",;"[";" in cells]) and new.endswith(old[len(cells) :])


def test_a_title_is_left_out_with_a_note_even_if_it_is_a_columns_name(run, tmp_path):
    (table := tmp_path / "in.csv").write_text('Text\n\nid,text\n1, "Ticket #0, please."\n,\n')
    ran = run(table)
    assert [row["text"] for row in ran.rows] == ["Ticket #0, please."]
    assert ran.summary["notes"] == ["Above the header, and left out: 2 rows."]


def test_json_keeps_its_numbers_nesting_and_gaps(run, server, tmp_path):
    lines = [
        '{"text": "Ticket #0.", "n": 1.10, "big": 12345678901234567890, "o": {"a": [1E400, null]}',
        '{"extra": "\\ud83d", "text": ["Ticket #1.", 2]',
        '{"n": 0.1234567890123456789',
    ]
    (table := tmp_path / "in.jsonl").write_text("".join(f"{line}}}\n" for line in lines))
    written = run(table, out="out.jsonl").path.read_text().splitlines()
    assert [new[: len(old)] for old, new in zip(lines, written, strict=True)] == lines
    assert '["Ticket #1.", 2]' in server.bodies[-1]["messages"][-1]["content"]
    for ending in ("xlsx", "parquet"):
        assert read(run(table, out=f"out.{ending}").path)[0]["big"] == "12345678901234567890"
    assert "no column named 'body'" in run(table, "--prompt", "{body}", status=2).err


def test_parquet_keeps_its_types(run, tmp_path):
    columns = {
        "text": pa.array(["Ticket #0.", None], pa.large_string()),
        "small": pa.array([0.1, None], pa.float32()),
        "when": pa.array([1_700_000_000_123_456_789, 0], pa.timestamp("ns", "UTC")),
        "price": pa.array([Decimal("1.50"), None], pa.decimal128(5, 2)),
        "parts": pa.array([[{"a": b"\x00"}], []]),
        "kind": pa.array(["x", "y"]).dictionary_encode(),
    }
    parquet.write_table(pa.table(columns), table := tmp_path / "in.parquet")
    written = parquet.read_table(run(table, out="out.parquet").path)
    assert written.select([*columns]).equals(parquet.read_table(table))
    assert written.schema.field("coficot_confidence").type == pa.float64()
    for ending in ("csv", "jsonl", "xlsx"):
        assert float(read(run(table, out=f"out.{ending}").path)[0]["price"]) == 1.5


def test_a_workbook_keeps_its_values_and_number_formats(run, tmp_path):
    book, day = Workbook(), datetime.datetime(2026, 3, 1)
    sheet = book.active
    for row in (["Tickets"], ["zip", "share", "day", "twice", "text"]):
        sheet.append(row)
    sheet.append([7, 0.12345, day, "=A3*2", "Ticket #0.", "a note"])
    sheet.append([8, 0.5, day, None, "#N/A"])
    for cell, number_format in zip(sheet[3], ("000", "0%", "yyyy-mm-dd"), strict=False):
        cell.number_format = number_format
    book.save(table := tmp_path / "in.xlsx")

    written = load_workbook(run(table, out="out.xlsx", status=1).path).active
    assert [cell.value for cell in written[2][:6]] == [
        7,
        0.12345,
        day,
        "=A2*2",
        "Ticket #0.",
        "a note",
    ]
    assert [cell.number_format for cell in written[2][:3]] == ["000", "0%", "yyyy-mm-dd"]
    first, second = run(table, status=1).rows
    assert [first[name] for name in ("zip", "share", "day")] == ["007", "0.12345", "2026-03-01"]
    assert "spreadsheet error" in second["coficot_error"]


def test_a_models_text_is_never_a_formula(run, server):
    said = ["=cmd|' /C calc'!A0", "@SUM(A1)", "+1+1", "-3", "bell\x07"]
    server.reply = lambda body, seed: (
        f"<{said[int(body['messages'][-1]['content'].split('#')[1][0])]}>"
    )
    arguments = "--kind", "text", "--set", "answer_pattern=<(.*)>"
    rows = run(tickets(5), *arguments, labels=None).rows
    assert [row["coficot_answer"] for row in rows] == [*(f"'{s}" for s in said[:3]), *said[3:]]
    sheet = load_workbook(run(tickets(5), *arguments, labels=None, out="out.xlsx").path).active
    assert [cell.value for cell in sheet["D"][1:]] == [*said[:4], "bell_x0007_"]
    assert {cell.data_type for cell in sheet["D"]} == {"s"}


def test_what_a_workbook_would_cut_off_is_refused_before_any_call(run, server, tmp_path):
    table = write_csv(tmp_path / "in.csv", [{"text": "Ticket #0.", "log": "x" * 40_000}])
    assert "32,767 characters" in run(table, out="out.xlsx", status=2).err
    assert not server.calls


def test_a_column_that_is_there_twice_cannot_be_asked_about(run, tmp_path):
    (table := tmp_path / "in.csv").write_text("text,text\nTicket #0.,Ticket #1.\n")
    assert "two columns" in run(table, status=2).err


def test_a_row_of_totals_is_kept_and_pointed_out(run, server, tmp_path):
    server.reply = lambda body, seed: "Answer: billing"
    (table := tmp_path / "in.csv").write_text("text,amount\nA fee,3\n,3\n")
    ran = run(table, "--prompt", "{text}: {amount}")
    assert len(ran.rows) == 2 and "in.csv, row 3. Remove any" in ran.summary["notes"][0]


def test_a_placeholder_may_hold_a_line_break_and_quotes(run, tmp_path):
    name = 'How was\nthe "Pro"?'
    table = write_csv(tmp_path / "in.csv", [{name: "Ticket #0."}])
    assert run(table, "--prompt", f"{{{name}}}").rows[0]["coficot_answer"] == "billing"


def test_a_folders_file_that_cannot_be_read_fails_its_row(run, tmp_path):
    (folder := tmp_path / "mail").mkdir()
    (folder / "a.txt").write_text("Ticket #0, café.", "cp1252")
    (folder / "b.pdf").write_text("No PDF")
    rows = run(folder, "--encoding", "cp1252", status=1).rows
    assert [(row["file"], row["text"], row["coficot_status"]) for row in rows] == [
        ("a.txt", "Ticket #0, café.", "answered"),
        ("b.pdf", "", "failed"),
    ]
