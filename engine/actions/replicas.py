"""Indexes the vault copies of documents, and selects the vaults for additional copies."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from ebbtide.engine.actions.steps import Step, has_lost_content
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.space import Space


def get_vaults_of_copies(copies: Iterable[Step]) -> frozenset[str]:
    return frozenset(copy.detail.require_vault() for copy in copies)


class ReplicaIndex:
    """The vault copies of a space's documents. A copy is represented by the active `preserve` step that created it."""

    def __init__(
        self, space: Space, copies: Iterable[Step], vaults: Sequence[str], get_device: Callable[[str], str]
    ) -> None:
        self.vaults = vaults
        self.get_device = cache(get_device)
        self.file_sizes = space.get_numeric_column("size")
        self.modification_times = space.get_numeric_column(internal_fields.MTIME)
        self.copies_by_row: defaultdict[int, list[Step]] = defaultdict(list)
        for copy in copies:
            self.copies_by_row[copy.thing].append(copy)

    def get_current_copies(self, row: int) -> list[Step]:
        """Return the copies of `row` that are not known to be lost or out of date."""
        size = self.file_sizes[row]
        mtime = self.modification_times[row]
        return [
            copy
            for copy in self.copies_by_row.get(row, ())
            if not has_lost_content(copy) and copy.detail.require_fingerprint().has_size_and_mtime(size, mtime)
        ]

    def count_devices(self, vaults: Iterable[str]) -> int:
        """Return the number of distinct devices of `vaults`. Copies on one device count as one copy."""
        unique_vaults = set(vaults)
        if len(unique_vaults) <= 1:  # spares `status` the import of the vault plug-in
            return len(unique_vaults)
        return len(set(map(self.get_device, unique_vaults)))

    def select_additional_vaults(
        self, copies: Sequence[Step], required_count: int, is_allowed: Callable[[str], bool], source_device: str | None
    ) -> list[str]:
        """Return the vaults to copy to, so that a document with `copies` reaches `required_count`.

        Vaults on devices without a copy come first. If there are too few, vaults on the same devices are added, because
        they still protect against corruption. Only vaults that satisfy `is_allowed` are returned.
        If possible, one copy is on another device than `source_device`, which holds the document itself.
        """
        used_vaults = get_vaults_of_copies(copies)
        used_devices = set(map(self.get_device, used_vaults))
        allowed_vaults = list(filter(is_allowed, self.vaults))
        selected_vaults = []
        if required_count and source_device and used_devices <= {source_device}:
            selected_vaults = [vault for vault in allowed_vaults if self.get_device(vault) != source_device][:1]
            used_devices.update(map(self.get_device, selected_vaults))
        for vault in allowed_vaults:
            if len(used_devices) < required_count and self.get_device(vault) not in used_devices:
                used_devices.add(self.get_device(vault))
                selected_vaults.append(vault)
        unused_vaults = [vault for vault in allowed_vaults if vault not in used_vaults and vault not in selected_vaults]
        missing_count = max(0, required_count - len(used_vaults) - len(selected_vaults))
        return selected_vaults + unused_vaults[:missing_count]

    def group_copies_by_version(self, row: int) -> list[list[Step]]:
        """Return the copies of `row` grouped by content, oldest version first."""
        copies = sorted(self.copies_by_row.get(row, ()), key=lambda copy: copy.detail.require_fingerprint().ctime)
        copies_by_digest: dict[str, list[Step]] = {}
        for copy in copies:
            digest = copy.detail.require_digest()
            # Reinserting the key orders a version by its latest copy, in case the file reverted to earlier content.
            earlier_copies = copies_by_digest.pop(digest, [])
            copies_by_digest[digest] = [*earlier_copies, copy]
        return list(copies_by_digest.values())
