"""Reads the change log of one DokuWiki page or media file."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from ebbtide.adapters.sources.dokuwiki.installation import WikiUser
from ebbtide.adapters.sources.report import Report
from ebbtide.adapters.sources.units import Unit
from ebbtide.engine.space import internal_fields

# A line has these tab-separated columns: time, IP address, change type, name, login, summary, extra and size change.
_TIME_COLUMN = 0
_TYPE_COLUMN = 2
_LOGIN_COLUMN = 4
_SIZE_CHANGE_COLUMN = 7

_CREATE_TYPE = "C"
_DELETE_TYPE = "D"
_CHANGE_TYPES = (_CREATE_TYPE, "E", "e", "R", _DELETE_TYPE)  # the others are edit, minor edit and revert


class _Change(NamedTuple):
    time: int
    change_type: str
    author_id: str


def report_changes(file: Unit, change_log: str, users_by_login: Mapping[str, WikiUser], report: Report) -> None:
    """Report the create and edit events, the dates and the authors of `file`, given the text of its `change_log`."""
    changes: list[_Change] = []
    logged_size = 0.0  # the sum of all size changes, or NaN if any of them is unknown
    for line_number, line in enumerate(change_log.split("\n"), 1):
        columns = line.rstrip("\r").split("\t")
        if not _is_valid_entry(columns):
            if line.strip():
                report.skip(f"line {line_number} of its change log", "missing or invalid time, change type or user")
                logged_size = math.nan
            continue
        logged_size += _parse_size_change(columns)
        if columns[_TYPE_COLUMN] != _DELETE_TYPE:
            login = columns[_LOGIN_COLUMN]
            user = users_by_login.get(login.lower())
            author_id = report.person(user.address, user.full_name) if user else report.person(login)
            changes.append(_Change(int(columns[_TIME_COLUMN]), columns[_TYPE_COLUMN], author_id))

    # DokuWiki logs an external edit only at the next save. The mtime alone does not prove one: copying also sets it.
    has_external_edit = not math.isnan(logged_size) and logged_size != file.size
    if not changes or has_external_edit:
        changes.append(_Change(int(file.file_fields[internal_fields.MTIME]), _CREATE_TYPE, author_id=""))
    changes.sort()

    for index, change in enumerate(changes):
        action = "create" if index == 0 and change.change_type == _CREATE_TYPE else "edit"
        report.event(file.path, action, change.time, change.author_id)
    author_ids = list(dict.fromkeys(change.author_id for change in changes))
    report.describe(file.path, created=changes[0].time, modified=changes[-1].time, author=author_ids)


def _is_valid_entry(columns: list[str]) -> bool:
    return len(columns) > _LOGIN_COLUMN and columns[_TIME_COLUMN].isdecimal() and columns[_TYPE_COLUMN] in _CHANGE_TYPES


def _parse_size_change(columns: list[str]) -> float:
    """Return the size change in bytes, or NaN if the entry has none."""
    if len(columns) > _SIZE_CHANGE_COLUMN and columns[_SIZE_CHANGE_COLUMN].removeprefix("-").isdecimal():
        return int(columns[_SIZE_CHANGE_COLUMN])
    return math.nan
