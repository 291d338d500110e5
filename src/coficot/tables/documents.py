"""A folder of text, Markdown and PDF files, as a table with a row for each."""

import logging
from collections.abc import Iterator
from pathlib import Path

from coficot.errors import InputError
from coficot.plurals import counted
from coficot.tables import limits
from coficot.tables.rows import MAX_CELL, Column, Layout, Row, Source, UnreadableCell, quote

ENDINGS = (".txt", ".text", ".md", ".markdown", ".pdf")

LONGEST_STAMP = 60
"""Characters that a scanner may print on a page, such as its name and a date."""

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
    note = "Not text, Markdown or PDF, and left out: {}, first {}."
    notes = (note.format(counted(len(others), "file"), quote(others[0])),) if others else ()
    layout = Layout(notes=notes)
    for name in (name for name in files if name.suffix.lower() in ENDINGS):
        text = _read(folder / name, source.encoding)
        cells = {"file": name.as_posix(), "text": text}
        saved = {Column(key): own if isinstance(own, str) else None for key, own in cells.items()}
        yield Row(str(folder / name), cells, layout=layout, verbatim=saved)


def _read(path: Path, encoding: str | None) -> str | UnreadableCell:
    try:
        if path.suffix.lower() == ".pdf":
            return _read_pdf(path)
        with limits.open_text(path, limits.MAX_DOCUMENT_BYTES, encoding) as file:
            text = file.read(MAX_CELL + 1)
        return text if len(text) <= MAX_CELL else _TOO_LONG
    except InputError as error:
        return UnreadableCell(f"is missing, as {str(error).removesuffix('.')}")


def _read_pdf(path: Path) -> str | UnreadableCell:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # It reports each flaw that it mends.
    pages, length, has_body = [], 0, False
    with limits.reading(path), path.open("rb") as file:
        limits.check_size(path, path.stat().st_size, limits.MAX_DOCUMENT_BYTES)
        try:
            for number, page in enumerate(PdfReader(file).pages, 1):
                if text := page.extract_text().strip():
                    pages.append(text)
                    has_body = has_body or len(text) > LONGEST_STAMP or not page.images
                elif page.images:
                    return _scan(f"page {number} of the PDF")
                if (length := length + len(text)) > MAX_CELL:
                    return _TOO_LONG
        except Exception as error:  # pypdf passes on whatever a damaged part makes it trip over.
            raise InputError(
                f"the file cannot be read as a PDF ({quote(str(error))}); save it again, without "
                "a password."
            ) from error
    return "\n\n".join(pages) if has_body else _scan("the PDF")


def _scan(what: str) -> UnreadableCell:
    return UnreadableCell(
        f"is missing, as {what} is a scan with no text; run OCR on it, or remove it"
    )
