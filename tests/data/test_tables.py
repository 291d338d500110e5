"""The table reader alone, on columns that are no questions."""

import datetime
import io
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook, load_workbook
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from coficot.errors import InputError
from coficot.tables import (
    CellTooLong,
    HeaderFinder,
    Row,
    as_text,
    read_columns,
    read_table,
    text_at,
)
from coficot.tables.writing import Table, write_table

TICKETS = "Export of May;\n\nTicket No;Message Text\n007;Card lost\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", TICKETS),
        ("a.json", '{"rows": [{"Ticket No": "007", "Message Text": "Card lost"}]}'),
    ],
)
def test_cells_keep_their_names_and_values(save, name, content):
    (row,) = read_table(save(name, content), HeaderFinder("message_text"))
    assert row.cells == {"Ticket No": "007", "Message Text": "Card lost"}
    assert row.keyed().cells["ticket_no"] == "007"


def test_a_missing_column_is_named(save):
    with pytest.raises(InputError, match=r"no column named 'body' \(row 3 has 'Ticket No'"):
        list(read_table(save("a.csv", TICKETS), HeaderFinder("ticket no", "body")))


def texts(path, name="text", **options):
    return [text_at(row, name) for row in read_columns(path, [name], **options)]


def copied(source, ending):
    rows = list(read_columns(source, ["text"]))
    table = Table(list(rows[0].saved), [row.saved for row in rows], rows[-1].layout, {})
    write_table(out := source.with_name(f"out.{ending}"), table, "")
    return out


@pytest.mark.parametrize(
    ("content", "meant"),
    [
        (",text\n0,Loud\n1,Text\n2,Fine\n", ["Loud", "Text", "Fine"]),
        (",text\n0,Text\n1,Fine\n", ["Text", "Fine"]),
        (",,text\n0,a,Loud\n0,b,text\n", ["Loud", "text"]),
        ("text,\nLoud,a\ntext,b\n", ["Loud", "text"]),
        ("Text,\nid,text\n1,Loud\n", ["Loud"]),
        ("Report,,,May\nid,a,b,text\n1,2,3,Loud\n", ["Loud"]),
        ("Exported,2026-05-01\n\nid,text\n1,Loud\n", ["Loud"]),
        ("Reviews\n\ntext\nLoud\n", ["Loud"]),
    ],
)
def test_the_header_is_told_from_titles_and_data(save, content, meant):
    assert texts(save("a.csv", content)) == meant


@pytest.mark.parametrize(
    "content",
    [
        "id,type,body\n1,image,a box\n2,text,Where is it\n3,image,a label\n",
        "id,type,body\n\n1,image,a box\n\n2,text,Where is it\n\n3,image,a label\n",
        "id,type,body\n1,image,a box\n\n2,text,Where is it\n3,image,a label\n",
        "type;body\ntext;Where is it\nimage;a label\n",
        ",body\n0,Text\n1,Fine\n",
        "body\nLoud\ntext\nFine\n",
    ],
)
def test_a_misspelt_name_is_not_found_among_the_data(save, content):
    with pytest.raises(InputError, match=r"no column named 'text' \(row 1 has .*'body'"):
        texts(save("a.csv", content))


@pytest.mark.parametrize("name", ["Why? " * 60 + "text", "How was\nthe text?"])
def test_a_name_may_be_a_surveys_question(save, name):
    assert texts(save("a.csv", f'id,"{name}"\n1,Loud\n'), name) == ["Loud"]


@pytest.mark.parametrize(
    "further",
    [
        ["Start Date,Age,What did you like?", '"{""ImportId"":""startDate""}",x,y'],
        ["Start Date,Your age,Tell us more"],
        [",,Open-Ended Response"],
        [",Response,"],
        ["When,,What did you like?"],
    ],
)
def test_more_rows_of_header_are_kept_and_not_asked_about(save, further):
    lines = ["StartDate,Q1,text", *further, "2026-05-01 10:00,34,Loud", "2026-05-02 11:00,51,Fine"]
    path = save("a.csv", "".join(f"{line}\n" for line in lines))
    assert texts(path) == [*[None] * len(further), "Loud", "Fine"]
    assert copied(path, "csv").read_text() == path.read_text()


def test_a_row_with_words_for_its_id_describes_the_columns(save):
    path = save("a.csv", "id,text\nRespondent,Tell us more\n1,Loud\n2,Fine\n")
    assert texts(path) == [None, "Loud", "Fine"]


@pytest.mark.parametrize("first", ["n/a,unknown,Why?", "x7,34,Why?", "x7,,Hello"])
def test_an_odd_first_row_is_still_data(save, first):
    path = save("a.csv", f"id,age,text\n{first}\n1,34,Loud\n2,51,Fine\n")
    assert texts(path)[0] == first.split(",")[2]


@pytest.mark.parametrize("separator", "\t|")
@pytest.mark.parametrize(
    "meant",
    [['"Great fit', "Too small", 'It is 15"', "Fine"], ['"Fresh" is not the word', '"Bad"']],
)
def test_quotes_that_enclose_no_cell_are_text(save, separator, meant):
    lines = [f"id{separator}text", *(f"{n}{separator}{text}" for n, text in enumerate(meant))]
    path = save("a.tsv", "\n".join(lines))
    assert texts(path) == texts(copied(path, "tsv")) == meant


def test_a_tsv_that_is_quoted_is_read_so(save):
    meant = ['say "hi"', "two\nlines", "a\tb"]
    for count in (1, 2, 3):
        content = pd.DataFrame({"text": meant[:count]}).to_csv(sep="\t")
        assert texts(save("a.tsv", content)) == meant[:count]


@pytest.mark.parametrize(
    "content",
    [
        'id,text\n1,"Great fit\n2,Too small\n3,It is 15"\n',
        'user,text\nkim,"Great fit\nlee,Too small\nmax,So they say"\n',
        'user, text\nkim, "Great fit\nlee, Too small\nmax, It is 15"\n',
        'text,user\n"Great fit,kim\nIt is 15",max\n',
    ],
)
def test_a_stray_quote_does_not_swallow_rows_of_a_csv(save, content):
    with pytest.raises(InputError, match=r"row 2: a quote .* takes in the rows below"):
        texts(save("a.csv", content))


def test_quotes_that_join_the_lines_of_one_column_are_noted(save):
    *_, last = read_columns(save("a.csv", 'text\nFine\n"Great fit\nIt is 15"\nLoud\n'), ["text"])
    assert last.layout.notes == ("Lines between quotes are read as one cell, first in row 3.",)


@pytest.mark.parametrize("text", ["Hi\nThanks, Al", "I paid\n1,000", "Address:\n1 High St,Leeds"])
def test_a_cell_may_have_lines_with_commas(save, text):
    assert texts(save("a.csv", f'id,text\n1,"{text}"\n')) == [text]


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize("orient", ["columns", "index", "split", "records", "table", "list"])
@pytest.mark.parametrize("index", [None, ["a", "b", "c"]])
def test_json_as_pandas_saves_it(save, name, orient, index):
    frame = pd.DataFrame({"text": ["late", None, "lost"]}, index)
    content = json.dumps(frame.fillna("").to_dict("list")) if orient == "list" else None
    assert texts(save(name, content or frame.to_json(orient=orient))) == ["late", None, "lost"]


@pytest.mark.parametrize(
    ("content", "meant"),
    [("text\na\n\nb\n\n", ["a", None, "b"]), ('text\n""\na\n""\n', [None, "a", None])],
)
def test_a_single_column_keeps_its_empty_cells(save, content, meant):
    path = save("a.csv", content)
    assert texts(path) == texts(copied(path, "csv")) == meant


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "mac_roman"])
def test_an_encoding_is_named(save, encoding):
    assert texts(save("a.jsonl", '{"text": "é"}'.encode(encoding)), encoding=encoding) == ["é"]
    path = save("a.csv", "text,id\ncafé,1\n".encode(encoding))
    assert texts(path, encoding=encoding) == ["café"]
    with pytest.raises(InputError, match=r"not UTF-8 .* --encoding"):
        texts(path)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"encoding": "hex"}, "'hex' is not known"),
        ({"encoding": "cp1252"}, "is marked as UTF-8"),
        ({"sheet": "May"}, "has no sheets"),
    ],
)
def test_an_option_that_cannot_hold_is_refused(save, options, cause):
    with pytest.raises(InputError, match=cause):
        texts(save("a.csv", "\ufefftext\ncafé\n"), **options)


def test_limits_show_before_the_first_row(save):
    names = ["text", *map(str, range(100_000))]
    for name, content, limit in [
        ("a.csv", ",".join(names), "8,192 columns"),
        ("a.jsonl", json.dumps(dict.fromkeys(names)), "8,192 columns"),
        ("b.csv", "text\n" + "a\n" * 5_000_001, "5,000,000 lines"),
    ]:
        with pytest.raises(InputError, match=limit):
            next(read_columns(save(name, content), ["text"]))


def test_a_frames_values_are_read_as_pythons():
    row = Row("row 1", {})
    gaps = [pd.NaT, pd.NA, np.nan, np.float32("nan"), np.datetime64("NaT", "ns"), Decimal("NaN")]
    assert {as_text(gap, row, "a") for gap in gaps} == {None}
    values = [np.int64(7), np.float32(0.1), np.bool_(True), np.datetime64("2026-05-01", "ns")]
    assert [as_text(own, row, "a") for own in values] == ["7", "0.1", "true", "2026-05-01"]
    with pytest.raises(CellTooLong):
        as_text("x" * 1_000_001, row, "a")


def test_a_text_of_another_format_is_no_formula_in_a_csv(save):
    path = save("a.json", json.dumps([{"text": "=1+1", "=A1": -3, "none": "-"}]))
    assert copied(path, "csv").read_text() == "text,'=A1,none\n'=1+1,-3,-\n"


def book_of(tmp_path, *rows, change=lambda sheet: None):
    book = Workbook()
    book.active.title = "May"
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save(tmp_path / "a.xlsx")
    return tmp_path / "a.xlsx"


@pytest.mark.parametrize(
    ("value", "number_format", "meant"),
    [
        (20, '"$"#,##0.00', "$20"),
        (-20.5, "$#,##0.00_);[Red]($#,##0.00)", "-$20.5"),
        (20, "#,##0.00\\ [$€-407]", "20 €"),
        (20, '_-"£"* #,##0_-;-"£"* #,##0_-;_-"£"* "-"_-;_-@_-', "£20"),
        (20, 'General" kg"', "20 kg"),
        (2_500_000, '0.0,,"M"', "2.5M"),
        (0, '"Yes";;"No"', "No"),
        (1500, "0.00E+00", "1500"),
        (-5, '0" CR";0" DR"', "5 DR"),
        (12345678, "000\\-00\\-0000", "012-34-5678"),
        (2125551234, "(000) 000-0000", "(212) 555-1234"),
        (1234567, "# ##0", "1234567"),
        (datetime.date(2024, 3, 1), "mmm-yy", "2024-03"),
        (datetime.date(2024, 3, 14), "d-mmm", "14-Mar"),
        (datetime.datetime(2024, 3, 14, 9, 5), "h:mm", "9:05"),
        ("a_x000D_\nb", "General", "a\nb"),
    ],
)
def test_a_cell_has_what_the_sheet_shows(tmp_path, value, number_format, meant):
    def change(sheet):
        sheet["A2"].number_format = number_format

    assert texts(book_of(tmp_path, ["text"], [value], change=change)) == [meant]


def test_a_merged_cell_is_in_each_of_its_rows(tmp_path):
    def change(sheet):
        for area in ("A1:B1", "B3:B5", "A6:A7", "B6:B7"):
            sheet.merge_cells(area)

    rows = ["Title"], ["id", "text"], [1, "Loud"], [2], [3], [4, "Tall"], [], [5, "Fine"]
    path = book_of(tmp_path, *rows, change=change)
    assert texts(path) == texts(copied(path, "csv")) == ["Loud"] * 3 + ["Tall", "Fine"]


def test_a_workbooks_cells_come_back(tmp_path):
    def change(sheet):
        sheet["A2"].hyperlink = "https://example.com/a?b=1&c=2"
        sheet["B2"].value, sheet["B2"].data_type = "0.30000000000000004", "n"
        sheet["C2"].data_type = "s"
        sheet.parent.create_sheet("Notes")

    path = book_of(tmp_path, ["text", "n", "f"], ["a_x000D_b", 0, "=1+1"], change=change)
    sheet = load_workbook(copied(path, "xlsx"))["May"]
    assert [cell.value for cell in sheet[2]] == ["a_x000D_b", 0.1 + 0.2, "=1+1"]
    assert sheet["A2"].hyperlink.target == "https://example.com/a?b=1&c=2"
    assert sheet["C2"].data_type == "s"
    written = copied(path, "csv").read_bytes().decode()
    assert written == '\ufefftext,n,f\n"a\rb",0.30000000000000004,\'=1+1\n'
    assert "Not in the output: 'Notes'" in next(read_columns(path, ["text"])).layout.notes[0]


def test_a_sheet_is_chosen_by_name(tmp_path):
    def change(sheet):
        june = sheet.parent.copy_worksheet(sheet)
        june.title, june["A2"] = "June", "Fine"

    path = book_of(tmp_path, ["text"], ["Loud"], change=change)
    assert texts(path, sheet="june") == ["Fine"]
    with pytest.raises(InputError, match="choose one with --sheet"):
        texts(path)
    with pytest.raises(InputError, match="choose from 'May', 'June'"):
        texts(path, sheet="July")


def pdf(*pages, has_pictures=False):
    """A page of `None` is a picture."""
    writer = PdfWriter()
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}

    def named(fields):
        if isinstance(fields, str):
            return NameObject(fields)
        return DictionaryObject({NameObject(key): named(own) for key, own in fields.items()})

    for text in pages:
        page, content = writer.add_blank_page(200, 200), DecodedStreamObject()
        page[NameObject("/Resources")] = named({"/Font": {"/F": font}})
        picture = b"q\nBI /W 1 /H 1 /BPC 8 /CS /G ID \x00 EI\nQ"
        words = f"BT /F 9 Tf 9 9 Td ({text}) Tj ET\n".encode() if text else b""
        content.set_data(words + picture * (has_pictures or not text))
        page[NameObject("/Contents")] = writer._add_object(content)
    writer.write(saved := io.BytesIO())
    return saved.getvalue()


def test_a_folders_documents_are_its_rows(save, tmp_path):
    files = {
        "a.txt": "Plain",
        "b/c.MD": "# Notes",
        "d.pdf": pdf("One", "Two"),
        "d2.pdf": pdf("One", None, "Three"),
        "e.pdf": pdf(None),
        "f.pdf": b"%PDF-1.7 cut",
        "g.txt": "café".encode("cp1252"),
        "h.docx": b"PK",
        ".git/i.txt": "Hidden",
    }
    for name, content in files.items():
        save(name, content)
    rows = list(read_columns(tmp_path, ["text"]))
    assert [row.cells["file"] for row in rows] == list(files)[:7]
    assert [text_at(row, "text") for row in rows[:3]] == ["Plain", "# Notes", "One\n\nTwo"]
    causes = ["page 2 of the PDF is a scan", "a scan with no text", "as a PDF", "not UTF-8"]
    for row, cause in zip(rows[3:], causes, strict=True):
        with pytest.raises(InputError, match=cause):
            text_at(row, "text")
    (left_out,) = rows[-1].layout.notes
    assert "'h.docx'" in left_out


def test_a_scanners_stamp_is_not_the_text(save, tmp_path):
    save("a.pdf", pdf("Scanned with ScanApp", "Page 2", has_pictures=True))
    with pytest.raises(InputError, match="the PDF is a scan"):
        text_at(next(iter(read_columns(tmp_path, ["text"]))), "text")


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_parquet_files_index_is_kept(tmp_path, ending):
    frame = pd.DataFrame({"text": ["Loud", "Fine"]}, pd.RangeIndex(10, 14, 2, name="id"))
    frame.to_parquet(path := tmp_path / "a.parquet")
    copy = copied(path, ending)
    saved = pd.read_csv(copy, index_col="id") if ending == "csv" else pd.read_parquet(copy)
    assert saved["text"].to_dict() == {10: "Loud", 12: "Fine"}


def test_names_that_are_merged_downwards_have_a_second_row_beside_them(tmp_path):
    def change(sheet):
        for area in ("A1:A2", "B1:C1"):
            sheet.merge_cells(area)

    rows = ["text", "Scores"], [None, "Speed", "Price"], ["Good", "high", "low"]
    assert [*filter(None, texts(book_of(tmp_path, *rows, change=change)))] == ["Good"]


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_a_formula_with_no_result_is_kept_whatever_it_holds(tmp_path, ending):
    path = book_of(tmp_path, ["text", "note"], ["Good", "=) fine"])
    (row,) = read_columns(copied(path, ending), ["text"])
    assert "=) fine" in str(row.saved.values())


@pytest.mark.parametrize("index_name", ["group", None])
def test_a_second_level_of_pandas_names_is_no_data(tmp_path, index_name):
    frame = pd.DataFrame({"group": ["a", "b"], "text": ["x", "z"], "n": [1, 2]})
    summed = frame.groupby("group").agg({"text": ["first"], "n": ["sum"]})
    summed.rename_axis(index_name).to_csv(path := tmp_path / "summed.csv")
    assert [*filter(None, texts(path))] == ["x", "z"]


def test_quotes_escaped_with_backslashes_are_named_as_the_cause(save):
    with pytest.raises(InputError, match="row 2: a quoted cell does not end"):
        texts(save("r.tsv", '"id"\t"text"\n1\t"a 5\\" screen"\n'))
