"""Defines `Step`, and the interfaces of the targets that execute steps."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from ebbtide.engine.actions.step_detail import IntegrityStatus, StepDetail
from ebbtide.engine.errors import EbbtideError, format_error_reason
from ebbtide.engine.space import internal_fields


class Action(StrEnum):
    """The names of the built-in actions. `Step.action` is a plain string, because a plug-in may register others."""

    TRASH = "trash"
    ARCHIVE = "archive"
    CONDENSE = "condense"
    PRESERVE = "preserve"
    RECOVER = "recover"  # copies a document out of a vault or out of another installation's archive
    ORIGINAL = "original"  # erases a document at its own path
    PIN = "pin"
    HIDE = "hide"
    TAG = "tag"


class StepDirection(StrEnum):
    """Whether a step performs its action, reverses it, or erases what the action created."""

    DO = "do"
    UNDO = "undo"
    ERASE = "erase"


class StepState(StrEnum):
    """The progress of a step. A step is journalled as `INTENDED` before it changes any file."""

    INTENDED = "intended"
    DONE = "done"
    SKIPPED = "skipped"
    FAILED = "failed"


MOVE_ACTIONS: tuple[str, ...] = (Action.TRASH, Action.ARCHIVE, Action.CONDENSE)
DESKTOP_ACTIONS: tuple[str, ...] = (Action.PIN, Action.HIDE, Action.TAG)


FINGERPRINT_FIELDS = (internal_fields.INODE, "size", internal_fields.MTIME, internal_fields.CTIME)


@dataclass(slots=True, eq=False)
class Step:
    """One action on one document. A step that is done stays *active* until another step reverses or erases it."""

    action: str
    thing: int  # the row of the document
    path: str  # the original path of the document
    destination: str = ""  # what the action creates: a file in the archive, a bag, a shortcut or a tag
    size: int = 0  # in bytes
    rule: str = ""  # the rule that proposed the action
    direction: StepDirection = StepDirection.DO
    reversed_step_key: int | None = None
    detail: StepDetail = field(default_factory=StepDetail)  # all that is needed to recover or reverse the step
    state: StepState = StepState.INTENDED
    message: str = ""  # for the user, such as the reason for a skip or a failure
    key: int = 0  # 0 until the step is journalled
    run: int = 0  # the key of the run
    time: float = 0

    # The remaining fields are not journalled, and an inverse step does not inherit them.
    build_bag_metadata: Callable[[], dict[str, Any]] = dict  # returns the metadata to store beside a vault copy
    on_bytes_copied: Callable[[int], None] = lambda _: None  # receives the size of each block that is copied
    # For a planned move of a whole directory: a step for each document in it. These are journalled with this one.
    member_steps: Sequence[Step] = ()
    is_already_restored: bool = False  # an identical file is at `path`, so a restore need only remove `destination`
    is_copy_published: bool = False  # a move between disks has given its verified copy the final name

    def report_copied_blocks(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        """Yield `blocks`, and pass the size of each to `on_bytes_copied`."""
        for block in blocks:
            yield block
            self.on_bytes_copied(len(block))

    @property
    def is_whole_directory(self) -> bool:
        """Whether this step moves a directory that contains documents, each of which has a step of its own."""
        return self.detail.directory_row == self.thing

    @property
    def move_unit_key(self) -> int | Step:
        """A value that is equal for the steps of one run whose files must move together."""
        if self.detail.directory_row is not None:
            return self.detail.directory_row
        return self if self.detail.move_unit_id is None else self.detail.move_unit_id

    def create_inverse(self, direction: StepDirection = StepDirection.UNDO) -> Step:
        """Return the step that reverses this one or, with `direction` set to erase, erases what it created."""
        if self.direction == StepDirection.UNDO and direction == StepDirection.UNDO:
            direction = StepDirection.DO
        is_journalled_action = self.direction == StepDirection.DO and self.key != 0
        return Step(
            action=self.action,
            thing=self.thing,
            path=self.path,
            destination=self.destination,
            size=self.size,
            rule=self.rule,
            direction=direction,
            reversed_step_key=self.key if is_journalled_action else None,
            detail=self.detail.copy(),
        )

    def mark_skipped(self, reason: str) -> None:
        """Skip this step for `reason`, unless it is already done, skipped or failed."""
        if self.state == StepState.INTENDED:
            self.state = StepState.SKIPPED
            self.message = reason

    def mark_failed(self, error: Exception) -> None:
        self.state = StepState.FAILED
        self.message = format_error_reason(error)

    def capture_errors(self) -> _StepErrorHandler:
        """Return a context manager that records an expected error in this step and suppresses it.

        `StepSkippedError` skips the step, and `OSError` or `EbbtideError` fails it. Other exceptions propagate.
        """
        return _StepErrorHandler(self)


@dataclass(slots=True)
class _StepErrorHandler:
    step: Step

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, StepSkippedError):
            self.step.mark_skipped(str(error))
        elif isinstance(error, OSError | EbbtideError):
            self.step.mark_failed(error)
        return isinstance(error, StepSkippedError | OSError | EbbtideError)


class StepSkippedError(Exception):
    """Raised when a step is no longer safe to execute and has changed nothing."""


def filter_intended_steps(steps: Iterable[Step]) -> list[Step]:
    return [step for step in steps if step.state == StepState.INTENDED]


def include_member_steps(steps: Iterable[Step]) -> list[Step]:
    """Return `steps`, each followed by its `member_steps`."""
    return [included_step for step in steps for included_step in (step, *step.member_steps)]


def skip_incomplete_move_units(moves: Sequence[Step]) -> None:
    """Skip each of `moves` whose move unit has a member that is missing or no longer intended."""
    intended_counts = Counter(step.detail.move_unit_id for step in filter_intended_steps(moves))
    for step in moves:
        unit_size = step.detail.move_unit_size
        if unit_size is not None and intended_counts[step.detail.move_unit_id] < unit_size:
            step.mark_skipped("another file of its move unit is not being moved")


def skip_incomplete_directory(directory_step: Step, member_steps: Iterable[Step]) -> None:
    """Skip `directory_step` if one of `member_steps` is no longer intended, and name that document."""
    for step in member_steps:
        if step.state != StepState.INTENDED:
            directory_step.mark_skipped(f"{step.path.removeprefix(directory_step.path + '/')} stays: {step.message}")
            return


def has_integrity_failure(step: Step) -> bool:
    """Return whether the last verification found any problem with what `step` created."""
    return step.detail.integrity_status not in (None, IntegrityStatus.OK)


def has_lost_content(step: Step) -> bool:
    """Return whether the last verification found that what `step` created is lost, and not merely unreachable."""
    return step.detail.integrity_status in (IntegrityStatus.MISSING, IntegrityStatus.DAMAGED, IntegrityStatus.EDITED)


@dataclass(frozen=True)
class TargetPaths:
    """The locations to which the targets of one space write."""

    space_name: str
    archive_directory: str
    vaults: list[str]  # directories and URLs
    pins_directory: str
    installation_id: str  # distinguishes installations of Ebbtide that share an archive or a vault
    # Returns whether an active step has its destination below a location. If so, a missing location is offline.
    is_in_use: Callable[[str], bool]
    # Returns whether content may be copied from a source path to a destination, given the encryption of each.
    is_copy_allowed: Callable[[str, str], bool]


class Target:
    """The base class of plug-ins that execute steps.

    A subclass is registered in the entry-point group `ebbtide.targets` under the name of each action that it executes.
    Steps pass through `prepare_steps`, are journalled as intended, and then pass through `execute_steps`. A target must
    keep the journal's invariants, which docs/architecture.md lists.
    """

    def __init__(self, target_paths: TargetPaths) -> None:
        self.target_paths = target_paths

    def prepare_steps(self, steps: Sequence[Step]) -> None:
        """Set the `destination` and `detail` of each of `steps`, or mark it as failed.

        The steps are not journalled yet, so this must not move any file. A plug-in stores its own data in
        `detail.extra`.
        """

    def execute_steps(self, steps: Sequence[Step]) -> None:
        """Execute `steps` in their `direction`, and leave each one done, skipped or failed.

        The effect of a step that is done must be durable when this returns. Use `Step.capture_errors` so that an error
        affects only one step.
        """
        raise NotImplementedError

    def recover_steps(self, steps: Sequence[Step]) -> None:
        """Finish or roll back each of `steps`, which a crash has left intended.

        A step whose disk is offline must stay intended. The default executes the steps again, which is correct only if
        `execute_steps` is idempotent.
        """
        self.execute_steps(steps)

    def is_destination_present(self, step: Step) -> bool:
        """Return whether what the active `step` created exists, even if it is damaged."""
        return True

    def is_offline(self, step: Step) -> bool:
        """Return whether the disk or server that holds the destination of `step` is unreachable."""
        return False

    def check_integrity(self, step: Step) -> IntegrityStatus:
        """Check the file or bag that the active `step` created."""
        return IntegrityStatus.OK

    def find_original_path(self, stored_path: str) -> str | None:
        """Return the path that `stored_path` came from, if the layout of the target's storage reveals it."""
        return None

    def find_stored_files(self, path: str, journalled_destinations: Container[str] = ()) -> Iterator[Step]:
        """Search the target's storage, and not the journal, for files that came from `path`.

        Args:
            path: The original path of a file or directory.
            journalled_destinations: Destinations that the caller already has steps for. They may be omitted.

        Yields:
            A step for each stored file. Its `detail.installation_id` identifies the installation that stored the file,
            if that is recorded.
        """
        return iter(())


class VaultTarget(Target):
    """The interface of the target for the action `preserve`.

    The detail of a step names its `vault`, and the `digest` and `fingerprint` of the content that was copied.
    """

    def get_device(self, vault: str) -> str:
        """Return an identifier that is equal for vaults that one failure would destroy together."""
        raise NotImplementedError

    def compute_digest(self, path: str) -> str:
        """Return the digest of the content at `path`, in the format of `StepDetail.digest`."""
        raise NotImplementedError

    def has_valid_payload(self, step: Step) -> bool:
        """Return whether the content of the copy that `step` created is intact, even if its metadata is not."""
        raise NotImplementedError

    def repair_copy(self, step: Step, source: Step | str) -> None:
        """Repair the copy or archived file that `step` created from `source`, a valid copy or the path of a file.

        The replaced bytes are kept in a file, whose path is added to `step.detail.displaced_paths`.
        """
        raise NotImplementedError

    def find_copies_by_digest(self, digests: set[str], journalled_destinations: Container[str]) -> Iterator[str]:
        """Yield the location of each copy, made by any space, that has one of `digests`.

        Locations in `journalled_destinations` are omitted.
        """
        raise NotImplementedError

    def remove_ids_from_metadata(self, ids: set[str]) -> None:
        """Remove the things with `ids` from the metadata of every copy."""
        raise NotImplementedError
