"""The table reader alone, on columns that are no questions."""

import pytest

from coficot.errors import InputError
from coficot.tables import HeaderFinder, read_table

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
