"""Workbooks and Parquet, whose cells have types."""

import datetime
import io
from decimal import Decimal

import openpyxl
import pytest

from coficot.evaluation.data import Problem
from coficot.tables import limits


def workbook(*, answer=2, shown_as="General", sheets=("Quiz",)):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    for title in sheets:
        sheet = book.create_sheet(title)
        for row in (["Week 3"], [], [None, "Question", "Answer"], [None, "What?", answer]):
            sheet.append(row)
        sheet["C4"].number_format = shown_as
    book.save(saved := io.BytesIO())
    return saved.getvalue()


@pytest.mark.parametrize(
    ("answer", "shown_as", "meant"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (1250, "#,##0.00", "1250"),
        (2 / 3, "0.00", "0.67"),
        (0.125, "0.0%", "12.5%"),
        (1 / 3, "# ?/?", "1/3"),
        (7, "000", "007"),
        (datetime.date(2024, 2, 1), "mm/dd/yyyy", "2024-02-01"),
        (datetime.time(15, 30), "h:mm AM/PM", "3:30 PM"),
    ],
)
def test_a_cell_is_read_as_the_sheet_shows_it(read, answer, shown_as, meant):
    content = workbook(answer=answer, shown_as=shown_as)
    assert read("a.xlsx", content) == [Problem("0", "What?", meant)]


@pytest.mark.parametrize(
    ("answer", "shown_as", "cause"),
    [
        ("=1+1", "General", "a formula without a result"),
        ("#REF!", "General", "the spreadsheet error"),
        (datetime.date(2024, 1, 2), "d-mmm", "what a spreadsheet makes of 1/2"),
    ],
)
def test_a_cell_without_a_usable_value_is_named(refusal, answer, shown_as, cause):
    message = refusal("a.xlsx", workbook(answer=answer, shown_as=shown_as))
    assert "sheet 'Quiz', row 4" in message
    assert cause in message


def test_two_sheets_of_questions_are_refused(refusal):
    assert "'May' and 'June'" in refusal("a.xlsx", workbook(sheets=("May", "June")))


def test_a_workbooks_limit_is_on_its_unpacked_size(monkeypatch, refusal):
    content = workbook()
    monkeypatch.setattr(limits, "MAX_DOCUMENT_BYTES", len(content) + 1)
    assert "over the limit" in refusal("a.xlsx", content)


@pytest.mark.parametrize(
    ("values", "arrow_type", "meant"),
    [
        ([0.1, None], "float32", ["0.1", None]),
        ([18.0, float("nan")], "float64", ["18", None]),
        ([Decimal("1.250"), Decimal(100)], None, ["1.25", "100"]),
    ],
)
def test_parquet_numbers_keep_their_value(read, values, arrow_type, meant):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    table = arrow.table({"Question": ["a?", "b?"], "answer": arrow.array(values, arrow_type)})
    parquet.write_table(table, saved := io.BytesIO())
    assert [problem.answer for problem in read("a.parquet", saved.getvalue())] == meant
