"""Rows of a Parquet file."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from coficot.errors import InputError, needs_extra
from coficot.tables import limits
from coficot.tables.rows import Layout, Row, quote


def read_parquet(path: Path) -> Iterator[Row]:
    with needs_extra("parquet", "Reading Parquet"):
        import pyarrow as pa
        from pyarrow.parquet import ParquetFile

    def rows(batch: pa.RecordBatch) -> list[dict[str, object]]:
        for place, field in enumerate(batch.schema):
            if field.type == pa.float32():  # Widened directly, 0.1 becomes 0.10000000149.
                widened = batch.column(place).cast(pa.string()).cast(pa.float64())
                batch = batch.set_column(place, field.name, widened)
        return list(batch.to_pylist())

    with limits.reading(path), path.open("rb") as file:
        try:
            table = ParquetFile(file)
            groups = map(table.metadata.row_group, range(table.num_row_groups))
            limits.check_size(path, sum(g.total_byte_size for g in groups), limits.MAX_FILE_BYTES)
            limits.check_rows(path, table.metadata.num_rows)
            schema, ranges = _with_index(table.schema_arrow)
            layout, names = Layout(arrow_schema=schema), schema.names
            limits.check_columns(str(path), len(names))
            if len(set(names)) < len(names):
                raise InputError(f"{path} has two columns of one name; rename one.")
            every_row = (row for batch in table.iter_batches(batch_size=64) for row in rows(batch))
            for number, cells in enumerate(every_row, 1):
                cells |= {own["name"]: own["start"] + (number - 1) * own["step"] for own in ranges}
                yield Row(f"{path}, row {number}", cells, layout=layout)
        except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
            raise InputError(
                f"{path} cannot be read as Parquet ({quote(str(error))}); copy or export it again."
            ) from error


def _with_index(schema: Any) -> tuple[Any, list[dict[str, Any]]]:
    """pandas saves a named index of evenly spaced ids only as a range, in the metadata."""
    import pyarrow as pa

    about = schema.pandas_metadata or {}
    ranges = [own for own in about.get("index_columns", ()) if isinstance(own, dict)]
    if len(ranges) != 1 or not isinstance(name := ranges[0]["name"], str) or name in schema.names:
        return schema, []
    about["index_columns"] = [name]
    types = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    about["columns"].append({"name": name, "field_name": name, **types})
    metadata = {**schema.metadata, b"pandas": json.dumps(about)}
    return schema.append(pa.field(name, pa.int64())).with_metadata(metadata), ranges
