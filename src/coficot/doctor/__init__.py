"""Trying out each configured backend with a few small calls, before a run depends on it."""

from coficot.doctor.checkup import examine
from coficot.doctor.findings import BackendFindings, DoctorReport

__all__ = ["BackendFindings", "DoctorReport", "examine"]
