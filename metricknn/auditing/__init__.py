"""Whether labelled rows can be trusted: wrong labels, near copies, leaks, and the value of each row."""

from metricknn.auditing.auditor import audit
from metricknn.auditing.record import Audit

__all__ = ["Audit", "audit"]
