"""The frozen records that every other layer passes around."""

from coficot.records.calls import (
    TOOL_CALLS,
    Completion,
    Constraint,
    Dictation,
    Failure,
    Prefill,
    Request,
    Token,
    Verdict,
)
from coficot.records.chain import Answer, Chain, Origin, Step
from coficot.records.events import ChainWritten, Event, Listener, Paid, RoundFinished, WaveStarted
from coficot.records.task import DeclaredKind, Kind, Message, Sampling, Task, text_of
from coficot.records.trace import FieldVote, Label, Round, StopReason, Trace, Triage, Vote
from coficot.records.usage import FREE, LOST, Bill, Call, Role, Usage, estimate_tokens

__all__ = [
    "FREE",
    "LOST",
    "TOOL_CALLS",
    "Answer",
    "Bill",
    "Call",
    "Chain",
    "ChainWritten",
    "Completion",
    "Constraint",
    "DeclaredKind",
    "Dictation",
    "Event",
    "Failure",
    "FieldVote",
    "Kind",
    "Label",
    "Listener",
    "Message",
    "Origin",
    "Paid",
    "Prefill",
    "Request",
    "Role",
    "Round",
    "RoundFinished",
    "Sampling",
    "Step",
    "StopReason",
    "Task",
    "Token",
    "Trace",
    "Triage",
    "Usage",
    "Verdict",
    "Vote",
    "WaveStarted",
    "estimate_tokens",
    "text_of",
]
