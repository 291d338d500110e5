"""A folder of text, Markdown and PDF files, as a table with a row for each."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from coficot.errors import InputError
from coficot.plurals import counted
from coficot.tables import limits
from coficot.tables.rows import MAX_CELL, Column, Layout, Row, Source, UnreadableCell, quote

ENDINGS = (".txt", ".text", ".md", ".markdown", ".pdf")

_SCAN = UnreadableCell("is missing, as the PDF is a scan with no text; run OCR on it")
_TOO_LONG = UnreadableCell(f"is over the limit of {MAX_CELL:,} characters; split the file")


def read_documents(source: Source) -> Iterator[Row]:
    """The columns are `file` and `text`. A file that cannot be read spoils only its own row."""
    folder = source.path
    files = sorted(
        name
        for name in (path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir())
        # Hidden files, and the stores of runs whose output is in the folder.
        if not any(part.startswith(".") or part.endswith(".coficot") for part in name.parts)
    )
    others = [name.as_posix() for name in files if name.suffix.lower() not in ENDINGS]
    if len(others) == len(files):
        raise InputError(
            f"{folder} holds no {', '.join(ENDINGS)} files; give a folder that does, or a table."
        )
    limits.check_rows(folder, len(files))
    notes = _note("Not text, Markdown or PDF, and left out", others)
    layout, partly_read = Layout(notes=notes), []
    for name in (name for name in files if name.suffix.lower() in ENDINGS):
        text, is_whole = _read(folder / name, source.encoding)
        if not is_whole:
            partly_read.append(name.as_posix())
            unread = _note("With scanned pages, which were not read", partly_read)
            layout = replace(layout, notes=notes + unread)
        cells = {"file": name.as_posix(), "text": text}
        saved = {Column(key): own if isinstance(own, str) else None for key, own in cells.items()}
        yield Row(str(folder / name), cells, layout=layout, verbatim=saved)


def _note(what: str, names: list[str]) -> tuple[str, ...]:
    return (f"{what}: {counted(len(names), 'file')}, first {quote(names[0])}.",) if names else ()


def _read(path: Path, encoding: str | None) -> tuple[str | UnreadableCell, bool]:
    """The text, and whether no page of it was a scan."""
    try:
        if path.suffix.lower() == ".pdf":
            return _read_pdf(path)
        with limits.open_text(path, limits.MAX_DOCUMENT_BYTES, encoding) as file:
            text = file.read(MAX_CELL + 1)
        return text if len(text) <= MAX_CELL else _TOO_LONG, True
    except InputError as error:
        return UnreadableCell(f"is missing, as {str(error).removesuffix('.')}"), True


def _read_pdf(path: Path) -> tuple[str | UnreadableCell, bool]:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # It reports each flaw that it mends.
    pages, length, is_whole = [], 0, True
    with limits.reading(path), path.open("rb") as file:
        limits.check_size(path, path.stat().st_size, limits.MAX_DOCUMENT_BYTES)
        try:
            for page in PdfReader(file).pages:
                if text := page.extract_text().strip():
                    pages.append(text)
                elif page.images:
                    is_whole = False
                if (length := length + len(text)) > MAX_CELL:
                    return _TOO_LONG, True
        except Exception as error:  # pypdf passes on whatever a damaged part makes it trip over.
            raise InputError(
                f"the file cannot be read as a PDF ({quote(str(error))}); save it again, without "
                "a password."
            ) from error
    return ("\n\n".join(pages), is_whole) if pages else (_SCAN, True)
