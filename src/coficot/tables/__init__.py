"""Users' tables (CSV, TSV, JSON, Excel, Parquet), as people really save them."""

from coficot.tables.formats import read_columns, read_table
from coficot.tables.header import HeaderFinder
from coficot.tables.json_rows import read_json_lines
from coficot.tables.rows import CellTooLong, Row, as_text, column_key, quote, text_at

__all__ = [
    "CellTooLong",
    "HeaderFinder",
    "Row",
    "as_text",
    "column_key",
    "quote",
    "read_columns",
    "read_json_lines",
    "read_table",
    "text_at",
]
