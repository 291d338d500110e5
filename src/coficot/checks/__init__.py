"""Running checks on answers: the user's own function, a SQLite database, or Python tests."""
