"""The source `context`: reads the YAML file in which the user declares projects, people and roles."""

import os
from collections.abc import Collection
from email.utils import getaddresses
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, StringConstraints

from ebbtide.adapters.sources.reader import Reader, Report, Unit
from ebbtide.adapters.sources.roles import match_role
from ebbtide.engine.space.cell_parser import parse_numeric_column
from ebbtide.engine.space.provenance import EMPTY_CLAIMS, EVENT_PREFIX, REFERENCE_PREFIX, Claims
from ebbtide.engine.space.schema import SECONDS_PER_DAY, DataType
from ebbtide.engine.space.space import FieldChange
from ebbtide.engine.yaml_file import YamlFile, YamlModel

_ACTIVE_STATUSES = ("active", "open", "ongoing")  # one of these overrides a closing date that has passed
_FINISHED_STATUSES = ("closed", "finished", "done", "cancelled", "completed", "archived")


def _coerce_to_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _parse_address_list(value: Any) -> list[Any]:
    """Parse each string in `value` into (name, address) pairs. Other items are left for pydantic to validate."""
    items: list[Any] = []
    for item in _coerce_to_list(value):
        if isinstance(item, str):
            items += _parse_addresses(item)
        else:
            items.append(item)
    return items


def _parse_addresses(text: str) -> list[tuple[str, str]]:
    """Return the (name, address) pairs in `text`, which separates them with commas or semicolons."""
    pairs = getaddresses([text.replace(";", ",")])
    if not pairs or not all("@" in address for _, address in pairs):
        raise ValueError(f"{text!r} is not a valid mail address")
    return pairs


def _parse_date(value: Any) -> float:
    return float(parse_numeric_column(DataType.DATE, [str(value)])[0])


LowercaseKeyword = Annotated[str, StringConstraints(to_lower=True, strip_whitespace=True, min_length=1)]
ContextName = Annotated[str, BeforeValidator(str), StringConstraints(strip_whitespace=True, min_length=1)]
DateTimestamp = Annotated[float, BeforeValidator(_parse_date)]
MailAddressList = Annotated[list[tuple[str, str]], BeforeValidator(_parse_address_list)]  # (name, address) pairs


class ProjectSpec(YamlModel):
    folders: Annotated[list[ContextName], BeforeValidator(_coerce_to_list)] = []
    status: LowercaseKeyword | None = None
    closed: DateTimestamp | None = None
    tags: Annotated[list[ContextName], BeforeValidator(_coerce_to_list)] = []


class PersonSpec(YamlModel):
    addresses: MailAddressList
    role: LowercaseKeyword | None = None


class ContextFileSpec(YamlModel):
    projects: dict[ContextName, Annotated[ProjectSpec, BeforeValidator(lambda value: value or {})]] | None = None
    roles: dict[LowercaseKeyword, MailAddressList] | None = None
    people: dict[ContextName, PersonSpec] | None = None


class ContextSource(Reader):
    endings = (".yaml", ".yml")
    supplied_fields = ("project", "status", "role", "closed events")
    scan_order = 1  # after the directories, and before the sources whose tags refer to projects
    claim_priority = 2  # the user's own statements override an address book
    rescans_on_directory_change = True
    backdates_first_read = True
    requires_all_units = True

    def update_space(self) -> None:
        is_first_scan = self.kind not in self.space.claims
        super().update_space()
        closed_events = self._get_claims(EVENT_PREFIX + "closed")
        if is_first_scan:
            self._backdate_active_status(closed_events)
        self._check_project_directories()

    def _backdate_active_status(self, closed_events: Claims) -> None:
        """Record in the space's history that each closed project was active until its closing date."""
        for project_row, closed_time in zip(closed_events.thing.tolist(), closed_events.value.tolist(), strict=True):
            if closed_time <= self.scan_context.now:
                self.space.history.append(FieldChange(project_row, "status", closed_time, "active"))

    def _check_project_directories(self) -> None:
        """Record a failure, which blocks all moves, for each missing directory of an unfinished project.

        The directory may only have been renamed, and its files would then have lost the project's protection.
        """
        statuses = self.space.get_text_column("status")
        claims = self._get_claims(REFERENCE_PREFIX + "project_of")
        directories = self.space.references.decode(claims.value.astype(int))
        for project_row, directory in zip(claims.thing.tolist(), directories, strict=True):
            if statuses[project_row] not in _FINISHED_STATUSES and not os.path.exists(directory):
                project_name = self.space.get_text_column("name")[project_row]
                self.scan_context.failures.append(
                    f"{directory} is missing (the context file lists it in 'folders' of project {project_name})"
                )

    def _get_claims(self, predicate: str) -> Claims:
        claims = self.space.claims.get(self.kind, EMPTY_CLAIMS)
        return claims.select_rows(claims.predicate == self.space.predicates.get_or_create_code(predicate))

    def units(self, root: str) -> list[Unit]:
        """Add the current day to each fingerprint, so that a closing date takes effect without an edit."""
        day_number = self.scan_context.now // SECONDS_PER_DAY
        return [unit._replace(fingerprint=(*unit.fingerprint, day_number)) for unit in super().units(root)]

    def read(self, unit: Unit, report: Report) -> None:
        spec = YamlFile.from_path(Path(unit.path)).parse_model(ContextFileSpec)
        for name, project in (spec.projects or {}).items():
            self._report_project(name, project, report, base_directory=os.path.dirname(unit.path))
        for raw_role, addresses in (spec.roles or {}).items():
            role = match_role([raw_role], default=raw_role)
            for name, address in addresses:
                report.thing(report.person(address), "person", name=name, role=role)
        for name, person in (spec.people or {}).items():
            raw_role = person.role or ""
            role = match_role([raw_role], default=raw_role)
            person_ids = [report.person(address) for _, address in person.addresses]
            for person_id in person_ids:
                report.thing(person_id, "person", name=name, role=role, same_as=person_ids[0])

    def _report_project(self, name: str, project: ProjectSpec, report: Report, base_directory: str) -> None:
        """Report one project. Relative paths in `project.folders` are resolved against `base_directory`."""
        project_id = name.lower()
        is_closed = project.closed is not None and project.closed <= self.scan_context.now
        status = project.status or ("closed" if is_closed else "active")
        report.thing(project_id, "project", name=name, status=status, tags=project.tags)
        if project.closed is not None and project.status not in _ACTIVE_STATUSES:
            report.event(project_id, "closed", project.closed)
        for directory in project.folders:
            report.refer(project_id, "project_of", os.path.join(base_directory, os.path.expanduser(directory)))

    def resolve(self, reference: str) -> Collection[int]:
        """Return the rows of the directory `reference` and of all its descendants."""
        return self.row_resolver.find_in_subtree(os.path.realpath(reference))

    @classmethod
    def discover(cls) -> list[str]:
        return ["~/Ebbtide/context.yaml"]
