"""Asking for memory before it is needed, since the step starts with cold caches.

Once compiled, each function asks for one cache line. It does not wait, and no address can make it fail.
"""

from edge.control.records import Record

LINE_BYTES = 64


def prefetch(record: Record, offset: int) -> None:
    """From the start of the record."""


def prefetch_code(offset: int) -> None:
    """From the start of the calling function. The functions that it calls are laid out after it."""
