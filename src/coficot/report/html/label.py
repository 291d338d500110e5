"""The labelling page. It holds no row: its script asks the server for each."""

from collections.abc import Sequence

from coficot.report.display_names import ROW_STATUSES
from coficot.report.html.page import page_pieces
from coficot.report.html.review import ROW_SCRIPTS

_PARTS = ("server", "curve", "side", "panels", "relabel", "row", "find", "page")


def label_page(table: str, rows: int, prompt: str, notes: Sequence[str]) -> str:
    scripts = [*ROW_SCRIPTS, *(f"label/{name}.js" for name in _PARTS)]
    values = {"table": table, "rows": rows, "prompt": prompt, "notes": notes}
    styles = ["rows/rows.css", "label/page.css"]
    return "".join(page_pieces("label.html", scripts, styles, statuses=ROW_STATUSES, **values))
