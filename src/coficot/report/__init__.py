"""Views of traces and runs, for a terminal and for a browser."""
