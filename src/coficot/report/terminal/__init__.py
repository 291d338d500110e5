"""Traces, progress and tables of results, for a terminal."""
