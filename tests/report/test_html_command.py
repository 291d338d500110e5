import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coficot.errors import CoficotError, InputError
from coficot.evaluation.store import open_run
from coficot.report.html import chart
from coficot.report.html.page import write
from tests.report.html_runs import coficot


def test_a_directory_with_no_run_gets_one_sentence(tmp_path):
    done = coficot("report", tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "holds no run" in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.fixture
def saved_trace(report):
    with open_run(report.directory) as run:
        return next(run.results()).trace.to_json(indent=2)


def test_a_saved_trace_gives_one_page_however_it_was_saved(printed, saved_trace, tmp_path):
    from_server = json.dumps({"id": "a", "trace": json.loads(saved_trace)})
    ways = [saved_trace.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16")]
    pages = set()
    for content in [*ways, from_server.encode()]:
        (tmp_path / "one.json").write_bytes(content)
        assert printed("report", tmp_path / "one.json") == f"{tmp_path / 'one.html'}\n"
        pages.add((tmp_path / "one.html").read_text())
    assert len(pages) == 1


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", lambda trace: "", "not one JSON value"),
        ("a.json", lambda trace: trace + trace, "Extra data"),
        ("a.json", lambda trace: "[" * 100_000, "not one JSON value"),
        ("a.json", lambda trace: '{"strategies": {}}', "holds no trace"),
        ("a.json", lambda trace: '{"trace": null}', "passed through"),
        ("a.json", lambda trace: trace.replace('"format": 1', '"format": 2'), "upgrade"),
        ("a.html", lambda trace: trace, "would replace"),
    ],
)
def test_a_file_that_is_no_trace_gets_its_cause(
    printed, saved_trace, tmp_path, name, content, cause
):
    (file := tmp_path / name).write_text(content(saved_trace))
    assert cause in printed("report", file, status=2)
    assert ([*tmp_path.iterdir()], file.read_text()) == ([file], content(saved_trace))


def test_the_same_run_gives_the_same_bytes_anywhere(report, tmp_path):
    copy = tmp_path / "new" / "copy.html"
    assert coficot("report", report.directory, "--out", copy).returncode == 0
    assert copy.read_bytes() == (report.directory / "report.html").read_bytes()


def test_several_data_sets_get_a_report_each(report, tmp_path):
    for name in ("one", "two"):
        (tmp_path / name).mkdir()
        shutil.copy(report.directory / "run.sqlite", tmp_path / name)
    written = [tmp_path / name / "report.html" for name in ("one", "two")]
    assert coficot("report", tmp_path).stdout.splitlines() == [*map(str, written)]
    assert all(path.exists() for path in written)
    refused = coficot("report", tmp_path, "--out", tmp_path / "both.html")
    assert (refused.returncode, "holds 2 data sets" in refused.stderr) == (2, True)


def test_it_never_overwrites_the_store_and_explains_a_place_it_cannot_write(report, tmp_path):
    (tmp_path / "taken.html").mkdir()
    with open_run(report.directory) as run:
        with pytest.raises(InputError, match=r"does not end in \.html"):
            write(run, report.directory / "run.sqlite")
        with pytest.raises(CoficotError, match="choose another --out"):
            write(run, tmp_path / "taken.html")


def test_a_damaged_store_leaves_the_earlier_report(report, tmp_path):
    directory = shutil.copytree(report.directory, tmp_path / "run")
    with closing(sqlite3.connect(directory / "run.sqlite")) as store, store:
        store.execute("UPDATE results SET trace = x'00' WHERE rowid = 20")
    with open_run(directory) as run, pytest.raises(CoficotError, match="damaged"):
        write(run, directory / "report.html")
    earlier = (report.directory / "report.html").read_bytes()
    assert (directory / "report.html").read_bytes() == earlier
    assert not list(directory.glob(".report-*"))


@pytest.mark.parametrize("frame", chart.FRAMES)
@given(st.lists(st.tuples(st.floats(1e-7, 1e7), st.floats(0, 1)), min_size=1, max_size=30))
def test_every_point_falls_inside_labelled_axes(frame, spent_and_right):
    measures = [
        chart.Measure(f"s{n}", n % 3, spent, right, (max(right - 0.01, 0), min(right + 0.01, 1)))
        for n, (spent, right) in enumerate(spent_and_right)
    ]
    drawn = chart.lay_out(measures, frame)
    assert len(drawn.x_ticks) > 0 and 1 < len(drawn.y_ticks) <= 9
    for point in drawn.points:
        assert frame.left < point.x < frame.right
        assert frame.top <= point.top <= point.y <= point.bottom <= frame.bottom
