"""What random rows with true answers say about a whole table. Arrays in and out, with no I/O.

docs/error-promise.md states each promise and its proof.
"""
