"""Learning a table's answers from embeddings of its rows. Arrays in and arrays out, with no I/O.

Rows come in a random order, so that the first of them are a random sample. docs/learning.md gives
the method.
"""

from coficot.learning.asking import next_to_ask
from coficot.learning.forms import Form
from coficot.learning.learner import Estimates, Evidence, Fit, Learner, fit
from coficot.learning.space import Space, nearest
from coficot.learning.teaching import mistaken, suggest

__all__ = [
    "Estimates",
    "Evidence",
    "Fit",
    "Form",
    "Learner",
    "Space",
    "fit",
    "mistaken",
    "nearest",
    "next_to_ask",
    "suggest",
]
