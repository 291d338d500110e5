"""The options that the batch commands share."""

from typing import Annotated

import typer

from coficot.cli.options import flag

CapTokens = Annotated[
    int | None, flag("cap-tokens", "N", "Stop once the run has paid for this many.")
]
CapMoney = Annotated[
    float | None, flag("cap-money", "X", "Stop once the run has cost this; needs prices.")
]
Redo = Annotated[
    bool, typer.Option("--redo", help="Work finished results out again, from their stored replies.")
]
RayAddress = Annotated[str | None, flag("ray", "ADDRESS", "Work on this Ray cluster, or auto.")]
Workers = Annotated[int | None, flag("workers", "N", "Ray workers (one for each server).")]

Limit = Annotated[int | None, flag("limit", "N", "Only the first N questions.")]
Sample = Annotated[int | None, flag("sample", "N", "Only a seeded subset of N.")]
Sheet = Annotated[str | None, flag("sheet", "NAME", "The workbook's sheet to read.")]
Encoding = Annotated[str | None, flag("encoding", "NAME", "Of a file that is not UTF-8: cp1252.")]
QuestionColumn = Annotated[str | None, flag("question-column", "NAME", "Holds the question.")]
AnswerColumn = Annotated[str | None, flag("answer-column", "NAME", "Holds the gold answer.")]
IdColumn = Annotated[str | None, flag("id-column", "NAME", "Names the row.")]
ChoicesColumns = Annotated[str | None, flag("choices-column", "NAMES", "Hold the options.")]
