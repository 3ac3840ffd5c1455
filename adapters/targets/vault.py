"""Stores verified copies of documents as BagIt bags, in directories that mirror the documents' original paths."""

import errno
import os
import secrets
import time
from collections.abc import Callable, Container, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from ebbtide.adapters.filesystem import file_operations
from ebbtide.adapters.filesystem.noatime import prefetch_paths
from ebbtide.adapters.filesystem.placeholders import is_content_remote
from ebbtide.adapters.targets import content_reader
from ebbtide.adapters.targets.archive_layout import DISPLACED_DIRECTORY
from ebbtide.adapters.targets.bagit import CONTEXT_FILE_NAME, TAG_FILES, Bag, BagContext, sanitize_file_name
from ebbtide.adapters.targets.move_phases import INTERRUPTED_MESSAGE
from ebbtide.adapters.targets.storage_backends import LocalStorageBackend, StorageBackend, create_storage_backend
from ebbtide.adapters.targets.vault_restore import write_verified_file
from ebbtide.engine.actions.step_detail import FileFingerprint, IntegrityStatus, StepDetail
from ebbtide.engine.actions.steps import (
    Action,
    Step,
    StepDirection,
    StepSkippedError,
    StepState,
    TargetPaths,
    VaultTarget,
    filter_intended_steps,
)
from ebbtide.engine.errors import EbbtideError, OperationRejectedError
from ebbtide.engine.service.sources import is_url
from ebbtide.engine.space.paths import is_within_directory

# What an access to an unreachable or damaged bag can raise.
_BAG_ERRORS = (OSError, EbbtideError, ValueError)
_BAG_OVERHEAD_BYTES = 32_768  # for a bag's directories and tag files
_MAX_BAG_STEM_BYTES = 150
_MAX_SEQUENTIAL_COPY_BYTES = 100_000
_COPY_THREAD_COUNT = 4


class _StoredBag(NamedTuple):
    """A complete bag that a search of a vault has found."""

    vault: str
    bag: Bag
    context: BagContext


class BagVaultTarget(VaultTarget):
    """The target of `preserve`. A step's detail also holds the `payload_name` and the file's `metadata`."""

    def __init__(self, target_paths: TargetPaths) -> None:
        super().__init__(target_paths)
        self._get_storage = cache(create_storage_backend)

    def _get_bag(self, step: Step) -> Bag:
        storage = self._get_storage(step.detail.require_vault())
        return Bag(storage, step.destination, step.detail.require_payload_name())

    def get_device(self, vault: str) -> str:
        return self._get_storage(vault).get_device()

    def compute_digest(self, path: str) -> str:
        """Return the digest of the file or byte range `path`.

        Raises:
            OSError: The file is unreadable, or is a cloud placeholder outside the archive and the vaults.
        """
        file_path = content_reader.get_container_path(path)
        if is_content_remote(file_path, os.lstat(file_path)) and not self._is_in_archive_or_vault(file_path):
            raise OSError(errno.ENODATA, "It is a cloud placeholder")
        return file_operations.compute_digest(content_reader.read_content(path))

    def _is_in_archive_or_vault(self, path: str) -> bool:
        roots = (self.target_paths.archive_directory, *self.target_paths.vaults)
        return any(is_within_directory(path, root) for root in roots)

    def is_destination_present(self, step: Step) -> bool:
        try:
            return self._get_bag(step).storage.path_exists(step.destination)
        except _BAG_ERRORS:
            return False

    def is_offline(self, step: Step) -> bool:
        try:
            return self._get_bag(step).storage.is_offline()
        except _BAG_ERRORS:
            return True

    def prepare_steps(self, steps: Sequence[Step]) -> None:
        reserved_bytes_by_vault = {step.detail.require_vault(): 0 for step in steps}
        errors_by_vault: dict[str, Exception] = {}
        if steps and steps[0].direction != StepDirection.ERASE:
            for vault in reserved_bytes_by_vault:
                try:
                    self._get_storage(vault).ensure_root(self.target_paths.is_in_use(vault))
                except (OSError, EbbtideError) as error:
                    errors_by_vault[vault] = error
        for step in steps:
            vault = step.detail.require_vault()
            with step.capture_errors():
                if vault in errors_by_vault:
                    raise errors_by_vault[vault]
                if step.direction != StepDirection.ERASE:
                    bag_bytes = step.size + _BAG_OVERHEAD_BYTES
                    self._get_storage(vault).require_free_space(reserved_bytes_by_vault[vault] + bag_bytes)
                    _prepare_copy(step)
                    reserved_bytes_by_vault[vault] += bag_bytes

    def execute_steps(self, steps: Sequence[Step]) -> None:
        if steps and steps[0].direction == StepDirection.ERASE:
            self._run_phase(steps, self._erase_copy)
        else:
            prefetch_paths([step.detail.require_source_path() for step in steps])
            contexts_by_step = {step: step.build_bag_metadata() for step in steps}
            self._run_phase(steps, lambda step: self._write_bag(step, contexts_by_step[step]))
            self._run_phase(steps, self._verify_and_finalize_bag)
        for step in steps:
            if step.state == StepState.INTENDED:
                step.state = StepState.DONE
            elif step.direction != StepDirection.ERASE:
                with suppress(*_BAG_ERRORS):
                    self._get_bag(step).delete_bag()

    def _run_phase(self, steps: Sequence[Step], phase: Callable[[Step], None]) -> None:
        """Call `phase` for each intended step, and then sync the vaults. A step that succeeds stays intended.

        Large and remote copies run in threads, because disk I/O, hashing and network I/O all release the GIL.
        """

        def run_step(step: Step) -> None:
            with step.capture_errors():
                phase(step)

        threaded_steps = [step for step in filter_intended_steps(steps) if _is_large_or_remote(step)]
        with ThreadPoolExecutor(_COPY_THREAD_COUNT) as executor:
            list(executor.map(run_step, threaded_steps))  # consuming the results raises any unexpected error
        for step in filter_intended_steps(steps):
            if not _is_large_or_remote(step):
                run_step(step)
        self._sync_vaults(steps)

    def _sync_vaults(self, steps: Sequence[Step]) -> None:
        """Sync the vaults of the intended `steps`, and fail the steps whose vault cannot be synced."""
        for vault in {step.detail.require_vault() for step in filter_intended_steps(steps)}:
            try:
                self._get_storage(vault).sync_writes()
            except OSError as error:
                for step in filter_intended_steps(steps):
                    if step.detail.require_vault() == vault:
                        step.mark_failed(error)

    def _write_bag(self, step: Step, document_context: BagContext) -> None:
        """Write the payload and the tag files, and record the payload's digest in `step`."""
        bag = self._get_bag(step)
        blocks = content_reader.read_content_without_symlinks(step.detail.require_source_path())
        step.detail.digest = bag.write_payload(step.report_copied_blocks(blocks))
        _require_source_unchanged(step)
        bag.write_tag_files(self._build_recovery_context(step) | document_context)

    def _build_recovery_context(self, step: Step) -> BagContext:
        """Return the context entries that are needed to restore the document without the database."""
        return {
            "id": step.path,
            "space": self.target_paths.space_name,
            "installation": self.target_paths.installation_id,
            "preserved": step.time,
            "sha256": step.detail.require_digest(),
            "size": step.size,
            "stamp": list(step.detail.require_fingerprint()),
            "metadata": step.detail.require_metadata(),
        }

    def _verify_and_finalize_bag(self, step: Step) -> None:
        bag = self._get_bag(step)
        if not bag.has_payload_digest(step.detail.require_digest()):
            raise OperationRejectedError("the copy failed verification: its checksum differs from the original's")
        bag.finalize_bag()

    def _erase_copy(self, step: Step) -> None:
        if step.detail.is_single_file:
            self._get_storage(step.detail.require_vault()).remove_file(step.destination)
        else:
            self._get_bag(step).delete_bag()

    def recover_steps(self, steps: Sequence[Step]) -> None:
        """Keep each valid bag, delete each incomplete one, and finish each erasure.

        A step stays intended if its vault is in use and offline.
        """
        for step in steps:
            if self.is_offline(step) and self.target_paths.is_in_use(step.detail.require_vault()):
                continue
            bag = self._get_bag(step)
            if step.direction != StepDirection.ERASE:
                with suppress(*_BAG_ERRORS):
                    step.detail.digest = bag.read_context()["sha256"]
                    is_valid = self.check_integrity(step) is IntegrityStatus.OK
                    step.state = StepState.DONE if is_valid else StepState.INTENDED
            if step.state == StepState.INTENDED:
                with step.capture_errors():
                    self._erase_copy(step)
                    if step.direction == StepDirection.ERASE:
                        step.state = StepState.DONE
                step.mark_skipped(INTERRUPTED_MESSAGE)  # has no effect on a step that is done or has failed

    def check_integrity(self, step: Step) -> IntegrityStatus:
        """Check the bag's tag files and payload.

        Only a wrong checksum or a missing file counts as damage, because any other error may be transient.
        """
        try:
            bag = self._get_bag(step)
            digest = step.detail.require_digest()
            if bag.find_valid_tag_files(digest) == TAG_FILES and bag.has_payload_digest(digest):
                return IntegrityStatus.OK
        except FileNotFoundError, NotADirectoryError, ValueError:
            pass
        except OSError, EbbtideError:
            return IntegrityStatus.OFFLINE if self.is_offline(step) else IntegrityStatus.UNREADABLE
        if self.is_destination_present(step):
            return IntegrityStatus.DAMAGED
        return IntegrityStatus.OFFLINE if self.is_offline(step) else IntegrityStatus.MISSING

    def repair_copy(self, step: Step, source: Step | str) -> None:
        """Repair the bag or archived file of `step`, and save the replaced content.

        Args:
            step: The step that created the damaged bag or archived file.
            source: A step whose bag has a valid payload, which may be `step` itself. For the repair of a bag, it may
                also be the path of a file or byte range with the right content.
        """
        if step.action == Action.PRESERVE:
            self._repair_bag(step, source)
        else:
            assert isinstance(source, Step)
            self._repair_archived_file(step, source)

    def _repair_archived_file(self, step: Step, source_step: Step) -> None:
        root = step.detail.require_root()
        _save_displaced_file(step, LocalStorageBackend(root), root=root, path=step.destination)
        if step.detail.metadata is None:
            step.detail.metadata = source_step.detail.require_metadata()
        write_verified_file(
            step,
            step.destination,
            self._get_bag(source_step).read_payload(),
            expected_digest=source_step.detail.require_digest(),
            overwrite=True,
        )

    def _repair_bag(self, step: Step, source: Step | str) -> None:
        bag = self._get_bag(step)
        digest = step.detail.require_digest()
        candidate_bags = [bag]
        if isinstance(source, Step):
            candidate_bags.append(self._get_bag(source))
        context = _read_first_valid_context(candidate_bags, digest)
        is_payload_valid = isinstance(source, Step) and source.destination == step.destination
        if not is_payload_valid:
            _save_displaced_file(step, bag.storage, root=step.detail.require_vault(), path=bag.payload_path)
            bag.storage.require_free_space(step.size)
            if isinstance(source, str):
                bag.write_payload(content_reader.read_content(source))
            else:
                bag.write_payload(self._get_bag(source).read_payload())
        bag.write_tag_files(context | self._build_recovery_context(step))
        bag.finalize_bag()
        bag.storage.sync_writes()
        if self.check_integrity(step) is not IntegrityStatus.OK:
            raise OperationRejectedError(
                "the repaired copy failed verification: its checksum differs from the original's"
            )

    def has_valid_payload(self, step: Step) -> bool:
        try:
            return self._get_bag(step).has_payload_digest(step.detail.require_digest())
        except _BAG_ERRORS:
            return False

    def _find_bags(self, excluded_directories: Container[str] = ()) -> Iterator[_StoredBag]:
        """Yield the complete bags in all vaults, skipping any vault or bag that cannot be read."""
        for vault in self.target_paths.vaults:
            with suppress(*_BAG_ERRORS):
                storage = self._get_storage(vault)
                for context_path in storage.find_files(CONTEXT_FILE_NAME, excluded_directories):
                    with suppress(*_BAG_ERRORS):
                        directory = context_path.rpartition("/")[0]
                        # The payload's name is not known until the context has been read.
                        unnamed_bag = Bag(storage, directory)
                        context = unnamed_bag.read_context()
                        if unnamed_bag.is_finalized():
                            payload_name = os.path.basename(context["id"])
                            yield _StoredBag(vault, Bag(storage, directory, payload_name), context)

    def find_stored_files(self, path: str, journalled_destinations: Container[str] = ()) -> Iterator[Step]:
        """Yield a step for each of this space's bags whose document is at or below `path`."""
        for vault, bag, context in self._find_bags(journalled_destinations):
            document_id = context["id"]
            if not is_within_directory(document_id, path) or context["space"] != self.target_paths.space_name:
                continue
            detail = StepDetail(
                vault=vault,
                payload_name=os.path.basename(document_id),
                digest=context["sha256"],
                fingerprint=FileFingerprint(*context["stamp"]),
                metadata=context["metadata"],
                installation_id=context.get("installation"),
            )
            yield Step(
                Action.PRESERVE,
                -1,  # the row is not known
                path=document_id,
                destination=bag.directory,
                size=context["size"],
                detail=detail,
                time=context["preserved"],
            )

    def find_copies_by_digest(self, digests: set[str], journalled_destinations: Container[str]) -> Iterator[str]:
        for _, bag, context in self._find_bags(journalled_destinations):
            if context["sha256"] in digests:
                yield bag.directory

    def remove_ids_from_metadata(self, ids: set[str]) -> None:
        """Remove `ids` from the context of this installation's bags, except for the bags of those documents."""
        for _, bag, context in self._find_bags():
            if context.get("installation") not in (None, self.target_paths.installation_id):
                continue
            redacted_context = _redact_ids(context, ids)
            if redacted_context != context and context["id"] not in ids:
                bag.write_tag_files(redacted_context)
                bag.storage.sync_writes()


def _prepare_copy(step: Step) -> None:
    """Check that the source may be read, assign the bag's directory, and record the file's name and metadata."""
    stat_result = _require_source_unchanged(step)
    container_path = content_reader.get_container_path(step.detail.require_source_path())
    if is_content_remote(container_path, stat_result):
        raise StepSkippedError("it is a cloud placeholder, and reading it would download it")
    *directory_names, file_name = step.path.split("/")[1:]
    bag_name = f"{sanitize_file_name(file_name, _MAX_BAG_STEM_BYTES)} {_generate_version_label()}"
    step.destination = "/".join([step.detail.require_vault(), *map(sanitize_file_name, directory_names), bag_name])
    step.detail.payload_name = file_name
    step.detail.metadata = file_operations.read_file_metadata(container_path, stat_result)


def _generate_version_label() -> str:
    """Return the current UTC time followed by a random suffix, for use in a unique file name."""
    timestamp = time.strftime("%Y-%m-%d %H%M%S", time.gmtime())
    return f"{timestamp} {secrets.token_hex(3)}"


def _read_first_valid_context(bags: Sequence[Bag], payload_digest: str) -> BagContext:
    """Return the context of the first of `bags` whose context file is valid, or else an empty context."""
    for bag in bags:
        with suppress(*_BAG_ERRORS):
            if CONTEXT_FILE_NAME in bag.find_valid_tag_files(payload_digest):
                return bag.read_context()
    return {}


def _save_displaced_file(step: Step, storage: StorageBackend, *, root: str, path: str) -> None:
    """Copy the file at `path`, which a repair is about to replace, because what looks like damage may be an edit.

    The copy is written to `DISPLACED_DIRECTORY` in `root`, recorded in `step.detail.displaced_paths` and verified.
    """
    if not storage.path_exists(path):
        return
    displaced_name = f"{_generate_version_label()} {sanitize_file_name(os.path.basename(path))}"
    displaced_path = f"{root}/{DISPLACED_DIRECTORY}/{displaced_name}"
    stream = file_operations.HashingBlockStream(storage.read_blocks(path))
    storage.require_free_space(step.size)
    step.detail.displaced_paths = [*(step.detail.displaced_paths or ()), displaced_path]
    storage.write_blocks(displaced_path, stream)
    storage.sync_writes()
    if file_operations.compute_digest(storage.read_blocks(displaced_path)) != stream.digest:
        raise OperationRejectedError(f"the backup of the damaged copy in {displaced_path} failed verification")


def _is_large_or_remote(step: Step) -> bool:
    return step.size > _MAX_SEQUENTIAL_COPY_BYTES or is_url(step.destination)


def _require_source_unchanged(step: Step) -> os.stat_result:
    """Return the `lstat` result of the source file, or raise `StepSkippedError` if its fingerprint has changed.

    A byte range is not checked here, because its checksum is verified as it is read.
    """
    source_path = step.detail.require_source_path()
    container_path = content_reader.get_container_path(source_path)
    stat_result = os.lstat(container_path)
    is_entire_file = container_path == source_path
    if is_entire_file and FileFingerprint.from_stat(stat_result) != step.detail.require_fingerprint():
        raise StepSkippedError("it changed while it was being preserved")
    return stat_result


def _redact_ids(value: Any, ids: set[str]) -> Any:
    """Return a copy of the JSON `value` without `ids`: keys and list items are dropped, and other uses become None."""
    if isinstance(value, dict):
        return {key: _redact_ids(item, ids) for key, item in value.items() if key not in ids}
    if isinstance(value, list):
        return [_redact_ids(item, ids) for item in value if not (isinstance(item, str) and item in ids)]
    return None if isinstance(value, str) and value in ids else value
