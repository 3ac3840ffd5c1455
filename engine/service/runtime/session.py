"""Defines `Session`, a loaded space with its journal and targets, and loads the settings of a space."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np

from ebbtide.engine.actions import guards
from ebbtide.engine.actions.replicas import ReplicaIndex, get_vaults_of_copies
from ebbtide.engine.actions.runs import RunRecord
from ebbtide.engine.actions.steps import Action, Step, Target, TargetPaths, VaultTarget
from ebbtide.engine.errors import BadInput
from ebbtide.engine.pipeline import Assessment
from ebbtide.engine.plugins import load_plugin
from ebbtide.engine.service.auth import audit_log
from ebbtide.engine.service.enriching import load_enrichers
from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.ingest.scan import scan_sources
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.state_directory import get_installation_id
from ebbtide.engine.service.sources import ScanContext, is_url
from ebbtide.engine.settings import Settings, load_settings
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import IntColumn, Mask, RowIndices, RowSelector
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.incremental_cache import take_rows
from ebbtide.engine.space.paths import resolve_user_path
from ebbtide.engine.space.time_travel import reconstruct_space_at
from ebbtide.engine.store import journal, serialization
from ebbtide.engine.store.database import Database
from ebbtide.engine.store.holds import load_active_holds
from ebbtide.engine.store.journal import StepFilter
from ebbtide.engine.store.plans import REQUESTED_PLAN_KEY, STANDING_PLAN_KEY, PlanRecord, PlanSnapshot, load_plans
from ebbtide.engine.store.serialization import RecordCodec
from ebbtide.engine.store.spaces import StoredSpace
from ebbtide.engine.store.text_matcher import TextMatcher
from ebbtide.engine.yaml_file import YamlFile


@dataclass(frozen=True)
class PlanOptions:
    """The overrides of a space's configuration for one plan. They are stored with the plan."""

    scenario: str | None = None
    strategy: str | None = None
    model: str | None = None
    # The text of each rule set by file name. The text is stored because the file may change or be deleted.
    rules: dict[str, str] = field(default_factory=dict)


PLAN_OPTIONS_CODEC = RecordCodec(PlanOptions, serialization.PLAN_OPTIONS_KEYS)


def load_space_settings(
    app_context: AppContext,
    space_name: str,
    options: PlanOptions,
    read_yaml: Callable[[Path], YamlFile] = YamlFile.from_path,
) -> Settings:
    """Load the scenario and compile the rule sets of `space_name`, with the overrides in `options`.

    Raises:
        BadInput: The scenario or a rule set is missing or invalid.
    """
    space_config = app_context.get_space_config(space_name)
    state_directory = app_context.state_directory
    rule_sets = app_context.list_space_rule_sets(space_name)
    return load_settings(
        options.scenario or state_directory.resolve_name_or_path(space_config.scenario),
        options.strategy or space_config.strategy,
        rules=[state_directory.resolve_name_or_path(reference) for _, reference in rule_sets],
        instead=[YamlFile(text, file_name) for file_name, text in options.rules.items()],
        model=options.model,
        name_table_path=state_directory.find_override_file("names"),
        read_yaml=read_yaml,
    )


class Session:
    """A space that is loaded into memory, with access to its journal and its targets.

    The constructor takes no lock and runs no crash recovery. Use `executor.open_read_session` or
    `executor.open_write_session` for that.

    Attributes:
        app_context: The context of the caller that opened the session.
        space_name: The name of the space.
        database: The database of the space.
        space_config: The space's entry in ebbtide.yaml at the time when the session was opened.
        space: The things, events and relations. Changes stay in memory until they are saved.
        stored_space: The persistence layer of `space`, which writes its unsaved changes.
        text_matcher: Evaluates the conditions of rules on the texts in the content cache.
        plan_records: The stored plans by key.
        plan_snapshots: A cache of the plans' snapshots by key, as they are in the store. It starts empty.
        holds: The active legal holds.
        is_read_only: Whether changes to `space` will be discarded instead of saved.
        has_user_changes: Whether the session has saved data that a scan could not recreate, so that a backup is due.
    """

    def __init__(
        self, app_context: AppContext, space_name: str, database: Database, load_history: bool = False
    ) -> None:
        self.app_context = app_context
        self.space_name = space_name
        self.database = database
        self.space_config = app_context.get_space_config(space_name)
        app_context.on_progress("Loading")
        with database.read_transaction() as connection:
            self.stored_space = StoredSpace(connection, load_history)
            self.plan_records = load_plans(connection)
            self.holds = load_active_holds(connection)
        self.space = self.stored_space.space
        self.text_matcher = TextMatcher(database)
        self.space.content_matcher = self.text_matcher
        self.plan_snapshots: dict[int, PlanSnapshot] = {}
        self.is_read_only = False
        self.has_user_changes = False
        self._targets_by_action: dict[str, Target] = {}

    @property
    def current_plan_record(self) -> PlanRecord | None:
        """The plan that a user has requested or, if there is none, the standing plan."""
        return self.plan_records.get(REQUESTED_PLAN_KEY) or self.plan_records.get(STANDING_PLAN_KEY)

    def save_changes(self, *steps: Step) -> None:
        """Write the modified `steps` and the unsaved changes of the space in one transaction."""
        with self.database.write_transaction() as connection:
            journal.update_steps(connection, steps)
            self.stored_space.save_changes(connection)

    def save_user_decision(self, action: str, subject: str, rows: Iterable[int]) -> None:
        """Save the space, in one transaction with an audit record of the caller's `action` on `rows`."""
        with self.database.write_transaction() as connection:
            self.stored_space.save_changes(connection)
            audit_log.record_action(self.app_context, connection, action, subject, rows)
        self.has_user_changes = True

    def rescan_and_save(self) -> ScanContext:
        """Scan every source for changes, save the space, and return the context of the finished scan."""
        scan_context = scan_sources(self.app_context, self.space_name, self.space, time.time())
        self.save_changes()
        return scan_context

    def assess_space(
        self,
        settings: Settings,
        now: float | None = None,
        as_of_time: float | None = None,
        source_failures: Sequence[str] = (),
        facts: Facts | None = None,
        should_search_references: bool = True,
    ) -> Assessment:
        """Evaluate the policy of `settings` for every thing, subject to the holds and other move restrictions.

        Documents that would move are inspected more closely, which can modify the space in memory. If it does, the
        policy is evaluated again.

        Args:
            settings: The scenario and the compiled policy.
            now: The time of the assessment, by default the current time.
            as_of_time: If set, assess the space as it was at this time, and ignore `now`.
            source_failures: The error messages of the sources that could not be read.
            facts: A view of the space that has not been assessed. It replaces `now`, and saves deriving its columns.
            should_search_references: Whether to read referrers that have no current result. Every plan needs that.
        """
        on_progress = self.app_context.on_progress
        on_progress("Assessing")
        if as_of_time is None:
            facts = facts or Facts(self.space, now or time.time())
        else:
            facts = Facts(reconstruct_space_at(self.space, as_of_time), as_of_time)
        # Searching files for references can update their access times, which count as use unless the session is saved.
        may_search_references = should_search_references and as_of_time is None and not self.is_read_only
        if may_search_references:
            no_rows = np.zeros(0, int)
            get_file_system().update_references(facts, no_rows, on_progress)
        assessment = guards.assess_with_restrictions(facts, settings, self.holds, source_failures)

        is_moving = facts.present_document_mask & ~assessment.decisions.get_value_mask("action", "keep")
        moving_rows = np.flatnonzero(is_moving)
        if not len(moving_rows):
            return assessment
        has_space_changed = False
        for enricher in load_enrichers().values():
            if enricher.inspect_move_candidates(facts, moving_rows):
                has_space_changed = True
        if may_search_references and get_file_system().update_references(facts, moving_rows, on_progress):
            has_space_changed = True
        if has_space_changed:
            return guards.assess_with_restrictions(Facts(facts.space, facts.now), settings, self.holds, source_failures)
        return assessment

    def find_row(self, thing_id: str) -> int | None:
        """Return the row of `thing_id`, which may also be a relative path, or None if there is no such thing."""
        rows = self.space.ids.find_codes([thing_id, resolve_user_path(thing_id)])
        return next((int(row) for row in rows if row >= 0), None)

    def require_row(self, thing_id: str) -> int:
        """Return the result of `find_row`, or raise `BadInput` with a suggestion if there is no such thing."""
        if (row := self.find_row(thing_id)) is not None:
            return row
        message = f"unknown id {thing_id!r}"
        base_name_suffix = "/" + thing_id.rpartition("/")[2]
        for existing_id in self.space.ids.values:
            if existing_id.endswith(base_name_suffix):
                raise BadInput(f"{message}; did you mean {existing_id!r}?")
        is_on_disk = get_file_system().exists(resolve_user_path(thing_id), follow_symlinks=False)
        raise BadInput(Notice(message, Remedy.SCAN_DIRECTORY if is_on_disk else Remedy.SEARCH_BY_NAME))

    def load_steps(self, step_filter: StepFilter = journal.ALL_STEPS) -> list[Step]:
        """Load the journal's steps that match `step_filter`."""
        with self.database.read_transaction() as connection:
            return journal.load_steps(connection, step_filter)

    def load_active_steps(self, *actions: str) -> list[Step]:
        """Load the steps of `actions` that are done, and have not been reversed or erased."""
        return self.load_steps(StepFilter(only_active=True, actions=actions))

    def load_runs(self) -> list[RunRecord]:
        """Load all runs from the journal."""
        with self.database.read_transaction() as connection:
            return journal.load_runs(connection)

    @cached_property
    def target_paths(self) -> TargetPaths:
        """The resolved destinations of this space. The first access may create the installation id file."""
        state_directory = self.app_context.state_directory
        unique_vaults = list(dict.fromkeys(map(self._resolve_vault, self.space_config.vaults)))
        return TargetPaths(
            space_name=self.space_name,
            archive_directory=state_directory.resolve_path(self.space_config.archive),
            vaults=unique_vaults,
            pins_directory=state_directory.resolve_path(self.space_config.pins),
            installation_id=get_installation_id(state_directory.path),
            is_in_use=self._is_destination_in_use,
            is_copy_allowed=self.is_copy_allowed,
        )

    def _resolve_vault(self, raw_vault: str) -> str:
        """Return `raw_vault` as an absolute path, or as a URL without a trailing slash."""
        vault = raw_vault.removeprefix("file://")
        return vault.rstrip("/") if is_url(vault) else self.app_context.state_directory.resolve_path(vault)

    def _is_destination_in_use(self, destination: str) -> bool:
        with self.database.read_transaction() as connection:
            return journal.is_destination_in_use(connection, destination)

    def is_copy_allowed(self, source_path: str, destination: str) -> bool:
        """Return False if a copy from `source_path` to `destination` would lose its encryption without permission."""
        file_system = get_file_system()
        return (
            self.space_config.allow_unencrypted
            or not file_system.is_encrypted(source_path)
            or file_system.is_encrypted(destination)
        )

    def mask_copy_forbidden(self, paths: Sequence[str], destination: str) -> Mask:
        """Return a mask of the `paths` for which `is_copy_allowed` is False."""
        file_system = get_file_system()
        if self.space_config.allow_unencrypted or file_system.is_encrypted(destination):
            return np.zeros(len(paths), bool)
        return file_system.mask_encrypted(paths)

    def get_target(self, action: str) -> Target:
        """Return the target plug-in that performs `action`. It is created once per session."""
        if action not in self._targets_by_action:
            target_class = load_plugin("targets", action)
            self._targets_by_action[action] = target_class(self.target_paths)
        return self._targets_by_action[action]

    @property
    def vault_target(self) -> VaultTarget:
        """The target that writes and checks the copies in the vaults."""
        target = self.get_target(Action.PRESERVE)
        assert isinstance(target, VaultTarget)
        return target

    def load_replica_index(self, active_steps: Iterable[Step] | None = None) -> ReplicaIndex:
        """Return an index of the vault copies that `active_steps` made. By default, load all from the journal."""
        preserve_steps: Iterable[Step]
        if active_steps is None:
            preserve_steps = self.load_active_steps(Action.PRESERVE)
        else:
            preserve_steps = (step for step in active_steps if step.action == Action.PRESERVE)
        # The lambda defers loading the vault plug-in until a device is looked up.
        return ReplicaIndex(
            self.space, preserve_steps, self.target_paths.vaults, lambda vault: self.vault_target.get_device(vault)
        )

    def select_additional_vaults(
        self, replica_index: ReplicaIndex, copies: Sequence[Step], required_count: int, source_path: str
    ) -> list[str]:
        """Return the vaults that should receive a copy of `source_path`, which has the current `copies`."""
        source_device = None
        if len(replica_index.vaults) > 1:  # otherwise there is no choice
            source_device = replica_index.get_device(get_file_system().find_mount_point(source_path))
        is_allowed = partial(self.is_copy_allowed, source_path)
        return replica_index.select_additional_vaults(copies, required_count, is_allowed, source_device)

    def find_under_replicated_rows(self, rows: RowIndices, required_copies: IntColumn) -> RowIndices:
        """Return those of `rows` that have current copies on fewer devices than `required_copies[row]`.

        The vaults of each row are cached until its size or modification time changes. That is safe because a daemon
        reloads the space after any step.
        """
        version_columns = [self.space.get_numeric_column("size"), self.space.get_numeric_column(internal_fields.MTIME)]
        candidate_rows = rows[required_copies[rows] > 0]
        vaults_by_row = self.space.cache.get_by_row("vaults", version_columns, self._load_vaults_with_current_copies)
        count_devices = cache(self.load_replica_index(active_steps=()).count_devices)
        candidate_vaults = take_rows(vaults_by_row, candidate_rows)
        device_counts: IntColumn = np.fromiter(map(count_devices, candidate_vaults), int)
        return candidate_rows[required_copies[candidate_rows] > device_counts]

    def _load_vaults_with_current_copies(self, rows: RowSelector) -> list[frozenset[str]]:
        """Return, for each of `rows`, the vaults that have a copy of its current version."""
        selected_rows = None if isinstance(rows, slice) else rows.tolist()
        steps = self.load_steps(StepFilter(only_active=True, actions=[Action.PRESERVE], rows=selected_rows))
        copies = self.load_replica_index(steps)
        vaults_by_row = [frozenset[str]()] * len(self.space)
        for row in copies.copies_by_row:
            vaults_by_row[row] = get_vaults_of_copies(copies.get_current_copies(row))
        return take_rows(vaults_by_row, rows)
