"""`coficot run`: an answer for each row of a table, and which rows to trust."""
