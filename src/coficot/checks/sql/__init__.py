"""A query on a SQLite file: running it, saying what is wrong with it, and comparing results."""

from coficot.checks.sql.check import DatabaseCheck

__all__ = ["DatabaseCheck"]
