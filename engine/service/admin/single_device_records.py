"""Finds the records that the loss of one physical device would destroy."""

import os
from functools import partial
from typing import NamedTuple

import numpy as np

from ebbtide.engine.actions.replicas import ReplicaIndex, get_vaults_of_copies
from ebbtide.engine.actions.steps import Action
from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.space.columns import IntColumn, RowIndices
from ebbtide.engine.store.journal import StepFilter


class SingleDeviceRecords(NamedTuple):
    rows: RowIndices
    next_step: Notice | None  # None if `rows` is empty


class _ExposedRecord(NamedTuple):
    row: int
    path: str  # of the original or the archived file
    device: str


def find_single_device_records(session: Session, rows: RowIndices, required_copies: IntColumn) -> SingleDeviceRecords:
    """Return those of `rows` that have no current copy on another device than their original or archived file.

    `rows` are present or archived files. `required_copies` is indexed by row.
    """
    if not len(rows):
        return SingleDeviceRecords(rows, None)
    row_list = rows.tolist()
    steps = session.load_steps(StepFilter(only_active=True, actions=[Action.PRESERVE, Action.ARCHIVE], rows=row_list))
    replica_index = session.load_replica_index(steps)
    archived_paths_by_row = {step.thing: step.destination for step in steps if step.action == Action.ARCHIVE}
    paths = [archived_paths_by_row.get(row) or session.space.ids.values[row] for row in row_list]

    exposed_records = []
    for row, path, device in zip(row_list, paths, _find_devices(paths, replica_index), strict=True):
        vaults = get_vaults_of_copies(replica_index.get_current_copies(row))
        if all(replica_index.get_device(vault) == device for vault in vaults):
            exposed_records.append(_ExposedRecord(row, path, device))
    next_step = _choose_next_step(session, replica_index, exposed_records, required_copies) if exposed_records else None
    return SingleDeviceRecords(np.array([record.row for record in exposed_records], int), next_step)


def _find_devices(paths: list[str], replica_index: ReplicaIndex) -> list[str]:
    """Return the physical device of each of `paths`."""
    file_system = get_file_system()
    paths_by_directory = {os.path.dirname(path): path for path in paths}
    mount_points = file_system.find_mount_points(list(paths_by_directory.values()))
    # A missing directory may be on an unplugged disk, and not on the one that holds its nearest ancestor.
    devices_by_directory = {
        directory: replica_index.get_device(mount_point if file_system.is_directory(directory) else directory)
        for directory, mount_point in zip(paths_by_directory, mount_points, strict=True)
    }
    return [devices_by_directory[os.path.dirname(path)] for path in paths]


def _choose_next_step(
    session: Session, replica_index: ReplicaIndex, records: list[_ExposedRecord], required_copies: IntColumn
) -> Notice:
    """Return what would put a copy of at least one of `records` on another device."""
    space_name = session.space_name
    has_other_device = False
    for row, path, device in records:
        other_vaults = {vault for vault in replica_index.vaults if replica_index.get_device(vault) != device}
        is_allowed = partial(session.is_copy_allowed, path)
        if not any(map(is_allowed, other_vaults)):
            continue
        has_other_device = True
        copies = replica_index.get_current_copies(row)
        if other_vaults.intersection(
            session.select_additional_vaults(replica_index, copies, required_copies[row], path)
        ):
            return Notice("Copies to another device are pending", Remedy.ANSWER_PLAN, space_name=space_name)
    if has_other_device:
        return Notice("The rules require no copy of them. Add a rule or a label that sets 'copies'.")
    return Notice("They need a vault on another device.", Remedy.SET_VAULTS, space_name=space_name)
