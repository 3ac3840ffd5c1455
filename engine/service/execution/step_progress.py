"""Reports the progress of a run's steps, in bytes if they transfer files."""

import threading
from collections.abc import Sequence

from ebbtide.engine.actions.steps import MOVE_ACTIONS, Action, Step, StepDirection
from ebbtide.engine.progress import Progress, ProgressCallback

_TRANSFER_ACTIONS = (*MOVE_ACTIONS, Action.PRESERVE, Action.RECOVER)


class StepProgress:
    """The progress through `steps`, which are executed in batches that each have one action and direction."""

    def __init__(self, steps: Sequence[Step], on_progress: ProgressCallback) -> None:
        self._on_progress = on_progress
        self._is_in_bytes = all(step.action in _TRANSFER_ACTIONS for step in steps)
        self._total = self._measure_steps(steps)
        self._started_amount = 0  # of all batches so far, including the current one
        self._completed_amount = 0
        self._description = ""
        self._lock = threading.Lock()  # a target may copy several files at once

    def _measure_steps(self, steps: Sequence[Step]) -> int:
        return sum(step.size for step in steps) if self._is_in_bytes else len(steps)

    def start_batch(self, batch: Sequence[Step]) -> None:
        """Report that the earlier batches are complete, and make the steps of `batch` report the bytes they copy."""
        self._description = _describe_step(batch[0])
        self._completed_amount = self._started_amount
        self._started_amount += self._measure_steps(batch)
        self._report_progress(is_cancellable=True)
        if self._is_in_bytes:
            for step in batch:
                step.on_bytes_copied = self._add_copied_bytes

    def _add_copied_bytes(self, byte_count: int) -> None:
        with self._lock:
            self._completed_amount = min(self._completed_amount + byte_count, self._started_amount)
            if self._completed_amount == self._started_amount:
                self._description = "Flushing and verifying the copies"
            self._report_progress(is_cancellable=False)

    def _report_progress(self, *, is_cancellable: bool) -> None:
        self._on_progress(
            Progress(self._description, self._completed_amount, self._total, self._is_in_bytes, is_cancellable)
        )


def _describe_step(step: Step) -> str:
    if step.direction == StepDirection.ERASE:
        return "Erase"
    if step.direction == StepDirection.UNDO:
        return "Restore" if step.action in MOVE_ACTIONS else "Undo"
    return step.action.capitalize()
