"""Shows progress on standard error: as a bar on a terminal, and as occasional lines in a log."""

import sys
import time
from typing import TYPE_CHECKING

from ebbtide.adapters.display_text import escape_unprintable
from ebbtide.engine.formatting import format_size
from ebbtide.engine.progress import Progress, ProgressReport

if TYPE_CHECKING:
    import rich.progress

_BAR_DELAY_SECONDS = 0.5
_BAR_INTERVAL_SECONDS = 0.1
_FIRST_LOG_INTERVAL_SECONDS = 2.0
_MAX_LOG_INTERVAL_SECONDS = 300.0
_LOG_INTERVAL_GROWTH_FACTOR = 3


class ProgressDisplay:
    """The base class of the displays. It shows nothing, which is right for `--quiet`."""

    def show_progress(self, report: ProgressReport) -> None:
        """Show `report`, unless another was shown too recently."""

    def erase_progress(self) -> None:
        """Remove what is shown, so that other output can follow."""


class ProgressLog(ProgressDisplay):
    """Prints plain lines at growing intervals, so that a run of an hour logs fewer than twenty."""

    def __init__(self) -> None:
        self._interval_seconds = _FIRST_LOG_INTERVAL_SECONDS
        self._next_time = time.monotonic() + self._interval_seconds

    def show_progress(self, report: ProgressReport) -> None:
        if time.monotonic() >= self._next_time:
            self._interval_seconds = min(
                self._interval_seconds * _LOG_INTERVAL_GROWTH_FACTOR, _MAX_LOG_INTERVAL_SECONDS
            )
            self._next_time = time.monotonic() + self._interval_seconds
            print(escape_unprintable(str(report)), file=sys.stderr, flush=True)


class ProgressBar(ProgressDisplay):
    """Redraws one line with a bar, the amount done, the rate and the remaining time.

    It redraws only when it receives a report. A refresh thread would prevent a scan from forking its workers.
    """

    def __init__(self) -> None:
        self._next_time = time.monotonic() + _BAR_DELAY_SECONDS
        self._display: rich.progress.Progress | None = None
        self._task_key: tuple[str, float] | None = None

    def show_progress(self, report: ProgressReport) -> None:
        # The first report of the next task may be its only one, so it is not subject to the rate limit.
        is_next_task = isinstance(report, Progress) and self._task_key not in (None, (report.description, report.total))
        if time.monotonic() < self._next_time and not is_next_task:
            return
        if self._display is None:
            self._display = _start_display()
        if isinstance(report, Progress):
            self._update_measured_task(self._display, report)
        else:
            self._replace_task(self._display, report, total=None, completed=0)
        self._display.refresh()
        self._next_time = time.monotonic() + _BAR_INTERVAL_SECONDS

    def _update_measured_task(self, display: rich.progress.Progress, progress: Progress) -> None:
        if self._task_key != (progress.description, progress.total):
            self._replace_task(display, progress.description, progress.total, progress.completed)
        (task,) = display.tasks
        display.update(task.id, completed=progress.completed)
        amount = progress.format_amount()
        if task.speed:
            amount += f", {format_size(task.speed)}/s" if progress.is_in_bytes else f", {task.speed:,.0f}/s"
        display.update(task.id, amount=amount)

    def _replace_task(
        self, display: rich.progress.Progress, description: str, total: float | None, completed: float
    ) -> None:
        for task_id in display.task_ids:
            display.remove_task(task_id)
        display.add_task(escape_unprintable(description), total=total, completed=int(completed), amount="")
        self._task_key = None if total is None else (description, total)

    def erase_progress(self) -> None:
        if self._display is not None:
            self._display.stop()
            self._display = None
            self._task_key = None


def _start_display() -> rich.progress.Progress:
    """Start rich's display. It is imported here, because a quick command never needs it."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    display = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=24),
        TextColumn("{task.fields[amount]}", markup=False),
        TimeRemainingColumn(),
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    display.start()
    console.show_cursor()  # a process that is killed could not show it again
    return display
