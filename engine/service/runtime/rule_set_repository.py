"""Stores deployed rule sets and their revisions in the state directory.

The deployed text is `rules/SCOPE/NAME.yaml`. The directory `rules/SCOPE/NAME` holds each revision as `NUMBER.yaml`, and
the path from which the rule set was deployed in the file `origin`.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from ebbtide.engine.atomic_write import write_file_atomically
from ebbtide.engine.errors import BadInput
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.config_schema import DeploymentScope
from ebbtide.engine.settings import Settings, read_rule_set_file
from ebbtide.engine.yaml_file import YamlFile


@dataclass(frozen=True)
class RuleSetRepository:
    """The stored files of the rule set `name` in `scope`. They need not exist yet."""

    app_context: AppContext
    scope: DeploymentScope
    name: str

    @property
    def _revisions_directory(self) -> Path:
        scope_directory_name = _escape_file_name(str(self.scope).replace(" ", "-", 1))
        return self.app_context.state_directory.path / "rules" / scope_directory_name / _escape_file_name(self.name)

    @property
    def _origin_record_path(self) -> Path:
        return self._revisions_directory / "origin"

    @property
    def deployed_path(self) -> Path:
        return self._revisions_directory.with_name(self._revisions_directory.name + ".yaml")

    def list_revisions(self) -> dict[int, Path]:
        """Return the path of each revision by its number, oldest first."""
        paths = self._revisions_directory.glob("*.yaml")
        numbered_paths = [(int(path.stem), path) for path in paths if path.stem.isdecimal()]
        return dict(sorted(numbered_paths))

    def find_revision_number(self, text: str) -> int | None:
        """Return the number of the latest revision whose content is `text`, or None if there is none."""
        for revision_number, path in reversed(self.list_revisions().items()):
            if YamlFile.read_text(path) == text:
                return revision_number
        return None

    def save_revision(self, text: str) -> int:
        """Save `text` as a new revision unless it equals the latest one, and return its revision number."""
        latest_number = max(self.list_revisions(), default=0)
        if latest_number and self.find_revision_number(text) == latest_number:
            return latest_number
        new_number = latest_number + 1
        self._revisions_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_file_atomically(self._revisions_directory / f"{new_number}.yaml", text.encode())
        return new_number

    def record_origin(self, path: str | None) -> None:
        """Record the `path` from which the rule set was deployed, or None if it did not come from a file."""
        write_file_atomically(self._origin_record_path, os.fsencode(path or ""))

    def find_modified_origin(self) -> str | None:
        """Return the path from which the rule set was deployed, if that file no longer matches any revision.

        Users expect an edit of that file to take effect, but it does not until they deploy it again.
        """
        with suppress(OSError, BadInput):
            origin_path = os.fsdecode(self._origin_record_path.read_bytes())
            if origin_path and not self.find_revision_number(YamlFile.read_text(Path(origin_path))):
                return origin_path
        return None


@dataclass(frozen=True)
class DeployedRuleSet:
    """A rule set that ebbtide.yaml lists. Its file may be in its repository, at any other path, or shipped."""

    raw_reference: str  # the name or path as it appears in ebbtide.yaml
    repository: RuleSetRepository
    file: YamlFile | None  # None if the file cannot be read


def load_deployed_rule_sets(
    app_context: AppContext, scoped_references: list[tuple[DeploymentScope, str]]
) -> Iterator[DeployedRuleSet]:
    """Load each rule set in `scoped_references`, which is a result of `ConfigFile.list_rule_sets`."""
    for scope, raw_reference in scoped_references:
        try:
            file = read_rule_set_file(app_context.state_directory.resolve_name_or_path(raw_reference))
        except BadInput:
            file = None
        rule_set_name = get_rule_set_name(file) or unquote(Path(raw_reference).stem)
        yield DeployedRuleSet(raw_reference, RuleSetRepository(app_context, scope, rule_set_name), file)


def get_rule_set_name(file: YamlFile | None) -> str:
    """Return the value of the `name` key in `file`, or "" if it has none."""
    if not file or not isinstance(file.data, dict):
        return ""
    return str(file.data.get("name") or "").strip()


def save_revisions(app_context: AppContext, space_name: str, settings: Settings) -> None:
    """Save a revision of each changed rule set in `settings` that is configured for `space_name` and not shipped.

    This also records edits that were made in place, without a deployment.
    """
    scopes_by_path = {
        str(app_context.state_directory.resolve_name_or_path(raw_reference)): scope
        for scope, raw_reference in app_context.list_space_rule_sets(space_name)
    }
    for rule_set in settings.policy.rule_sets:
        if rule_set.file.name in scopes_by_path and not rule_set.is_shipped:
            repository = RuleSetRepository(app_context, scopes_by_path[rule_set.file.name], rule_set.name)
            repository.save_revision(rule_set.file.text)


def _escape_file_name(name: str) -> str:
    """Percent-encode `name`, including its dots, so that it is a single path component without an extension."""
    return quote(name, safe="", errors="replace").replace(".", "%2E")
