"""Defines the progress reports of long operations."""

from collections.abc import Callable
from dataclasses import dataclass

from ebbtide.engine.formatting import format_size


@dataclass(frozen=True)
class Progress:
    """How much of a task with a known size is done.

    Attributes:
        is_in_bytes: Whether `completed` and `total` are bytes rather than items.
        is_cancellable: Whether the receiver may raise an exception to end the operation at this point.
    """

    description: str
    completed: float
    total: float
    is_in_bytes: bool = False
    is_cancellable: bool = True

    def format_amount(self) -> str:
        """Return a text such as "2.0 MB of 10 MB"."""
        if self.is_in_bytes:
            return f"{format_size(self.completed)} of {format_size(self.total)}"
        return f"{self.completed:,.0f} of {self.total:,.0f}"

    def __str__(self) -> str:
        return f"{self.description}: {self.format_amount()}"


type ProgressReport = Progress | str  # a string describes a task of unknown size
type ProgressCallback = Callable[[ProgressReport], None]
