"""Adds and removes spaces, and manages their sources. Every public function requires an admin."""

import os
import time
from contextlib import suppress
from typing import Any

from ebbtide.engine.errors import BadInput, EbbtideError, OperationRejectedError, format_unknown_name
from ebbtide.engine.plugins import list_plugin_names
from ebbtide.engine.redaction import redact_passwords
from ebbtide.engine.service.auth import audit_log
from ebbtide.engine.service.execution import executor
from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.ingest.scan import create_scan_context
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.config_schema import DEFAULT_SPACE_NAME, SPACE_NAME_PATTERN, DeploymentScope
from ebbtide.engine.service.runtime.relocation import relocate_paths, replace_path_prefix
from ebbtide.engine.service.sources import DIRECTORY_SOURCE_KINDS, is_url, load_source_class
from ebbtide.engine.settings import is_file_reference, load_settings
from ebbtide.engine.space.home_directory import abbreviate_home_directory
from ebbtide.engine.space.paths import is_within_directory, resolve_user_path
from ebbtide.engine.space.schema import ACCEPTED_SOURCES_KEY, DIRECTORY_SOURCE
from ebbtide.engine.space.space import Space
from ebbtide.engine.store import transfer


def add_space(
    app_context: AppContext,
    space_name: str,
    scenario: str = "desktop",
    strategy: str = "conservative",
    with_history: bool = False,
    *,
    organisation: str | None = None,
    groups: list[str] | None = None,
    user: str | None = None,
) -> None:
    """Add `space_name` to ebbtide.yaml.

    `organisation`, `groups` and `user` determine which shared rule sets apply to the space, and who can access it.

    Raises:
        BadInput: `space_name` is invalid or in use, or `scenario` or `strategy` cannot be loaded.
        OperationRejectedError: Other users would see the history of a removed space of the same name, and
            `with_history` is false.
    """
    if not SPACE_NAME_PATTERN.match(space_name):
        raise BadInput(f"invalid space name {space_name!r}; use up to 64 letters, digits, - and _")
    if space_name.lower() in map(str.lower, app_context.config_file.space_configs):
        raise BadInput(f"space '{space_name}' already exists; change it in {app_context.state_directory.config_path}")
    load_settings(scenario, strategy)  # raises if either is invalid
    membership_arguments = {"organisation": organisation, "groups": groups, "user": user}
    memberships = {key: value for key, value in membership_arguments.items() if value}
    is_multi_user = bool(app_context.config_file.config.users or memberships)
    if is_multi_user and not with_history and _has_stored_history(app_context, space_name):
        message = f"the history of a removed space '{space_name}' still exists, and the new space's users would see it"
        raise OperationRejectedError(Notice(message, Remedy.REUSE_HISTORY))

    scenario_reference = os.path.abspath(scenario) if is_file_reference(scenario) else scenario
    with app_context.edit_spaces(space_name) as space_entries:
        space_entries[space_name].update(scenario=scenario_reference, strategy=strategy)
        space_entries[space_name].update(memberships)

    audit_subject = f"space {space_name}"
    for key, value in memberships.items():
        value_text = value if isinstance(value, str) else " ".join(value)
        audit_subject += f", {key}: {value_text}"
    audit_log.record_config_change(app_context, "add", audit_subject)


def _has_stored_history(app_context: AppContext, space_name: str) -> bool:
    store = app_context.open_store()
    return space_name in store.list_database_names() and not transfer.is_database_empty(store.open_database(space_name))


def remove_space(app_context: AppContext, space_name: str) -> None:
    """Remove `space_name` from ebbtide.yaml, including from the grants of its users.

    Its database is retained, so that adding the space again restores its history.

    Raises:
        BadInput: The space does not exist.
        OperationRejectedError: It is the default space, or it has holds.
    """
    if space_name not in app_context.config_file.space_configs:
        raise BadInput(format_unknown_name("space", space_name, app_context.access_control.accessible_space_names))
    if space_name == DEFAULT_SPACE_NAME:
        raise OperationRejectedError("the default space cannot be removed; remove its sources instead")
    with executor.open_write_session(app_context, space_name, required_role="admin") as session:
        if session.holds:
            message = f"space '{space_name}' has holds, which would no longer be enforced if it were removed"
            raise OperationRejectedError(Notice(message, Remedy.LIST_HOLDS))
        with app_context.edit_config() as document:
            del document["spaces"][space_name]
            for user_name, user_config in app_context.config_file.config.users.items():
                if space_name in user_config.spaces:
                    document["users"][user_name]["spaces"].remove(space_name)
    audit_log.record_config_change(app_context, "remove", f"space {space_name}")


def validate_source(app_context: AppContext, space_name: str, kind: str, path: str) -> None:
    """Raise `BadInput` unless `space_name`, which need not exist yet, can read `path` as a source of `kind`.

    `path` must be an absolute path or a URL.
    """
    app_context.access_control.require_role("admin")
    source_class = load_source_class(kind)
    if is_url(path) and not source_class.accepts_urls:
        raise BadInput(f"a source of kind '{kind}' must be a file or a directory, not a URL")
    file_system = get_file_system()
    if not is_url(path) and not file_system.exists(path):
        raise BadInput(f"{path}: no such file or directory")
    if source_class.is_scanned_as_directory and not file_system.is_directory(path):
        raise BadInput(f"{path} is a file, but a source of kind '{kind}' must be a directory")
    if source_class.owns_documents:
        _require_unowned_path(app_context, space_name, path)

    existing_space_name = space_name if space_name in app_context.config_file.space_configs else DEFAULT_SPACE_NAME
    scan_context = create_scan_context(app_context, existing_space_name, Space(), time.time(), False, [])
    source_class(kind, scan_context, [path]).validate_paths()


def _require_unowned_path(app_context: AppContext, space_name: str, path: str) -> None:
    """Raise `BadInput` if `path` is in a directory that Ebbtide manages, or in a source of another space."""
    managed_directories = app_context.config_file.list_managed_directories()
    if any(is_within_directory(path, directory) for directory in managed_directories):
        raise BadInput(f"{path} is part of Ebbtide's state directory, archive or vault, which are never scanned")
    owning_space_name = app_context.config_file.find_owning_space(path)
    if owning_space_name not in (None, space_name):
        raise BadInput(
            f"{path} belongs to space '{owning_space_name}', and a file belongs to one space only; "
            "add it there, or move it"
        )


def add_source(app_context: AppContext, space_name: str, kind: str, raw_path: str) -> str:
    """Validate a source, add it to `space_name` unless it is configured already, and return its resolved path."""
    path = _resolve_source_path(raw_path)
    validate_source(app_context, space_name, kind, path)
    sources = app_context.get_space_sources(space_name)
    if (kind, path) in sources.kinds_and_paths:
        return path
    if kind in DIRECTORY_SOURCE_KINDS and path in sources.list_scanned_directories():
        return path
    with app_context.edit_spaces(space_name) as space_entries:
        source_entry = {"kind": kind, "path": format_config_path(app_context, path)}
        space_entries[space_name].setdefault("sources", []).append(source_entry)
    audit_subject = f"source {kind} {redact_passwords(path)}"
    audit_log.record_config_change(app_context, "add", audit_subject, DeploymentScope("space", space_name))
    return path


def accept_source_state(app_context: AppContext, space_name: str, path: str) -> None:
    """Record that the current state of the source `path` is intended, although the source appears to be offline."""
    with executor.open_write_session(app_context, space_name, required_role="admin") as session:
        if scanner_state := session.space.plugin_state.get(DIRECTORY_SOURCE):
            scanner_state[ACCEPTED_SOURCES_KEY] = [*scanner_state.get(ACCEPTED_SOURCES_KEY, ()), path]
            session.save_changes()


def relocate_source(app_context: AppContext, space_name: str, old_path: str, new_path: str) -> int:
    """Record that the source `old_path`, or a directory above sources, is now at `new_path`. No file is moved.

    Returns:
        The number of things whose ids were rewritten.

    Raises:
        BadInput: No source is at or below `old_path`, or `new_path` is missing, unchanged or in another space.
    """
    app_context.access_control.require_role("admin")
    # The last component of `old_path` is not resolved, because it may now be a symlink to `new_path`.
    old_path = resolve_user_path(old_path)
    new_path = _resolve_source_path(new_path)
    if not get_file_system().exists(new_path):
        raise BadInput(f"{new_path}: no such file or directory; move the files first")
    if new_path == old_path:
        raise BadInput(f"the old and the new path are both {new_path}")
    owning_space_name = app_context.config_file.find_owning_space(new_path)
    if owning_space_name not in (None, space_name):
        raise BadInput(f"{new_path} belongs to space '{owning_space_name}', and a file belongs to one space only")

    with executor.open_write_session(app_context, space_name, required_role="admin") as session:
        space_config = app_context.copy_with_reloaded_config().get_space_config(space_name)
        configured_paths = [_expand_config_path(app_context, source.path) for source in space_config.sources]
        scanned_paths = session.space.plugin_state.get(DIRECTORY_SOURCE, {}).get("scanned", ())
        if not any(is_within_directory(path, old_path) for path in [*configured_paths, *scanned_paths]):
            raise BadInput(Notice(f"no source of space '{space_name}' is at or below {old_path}", Remedy.LIST_SOURCES))
        thing_count = relocate_paths(session, old_path, new_path)
        with app_context.edit_spaces(space_name) as space_entries:
            _relocate_config_paths(app_context, space_entries[space_name], old_path, new_path)
    return thing_count


def _relocate_config_paths(app_context: AppContext, space_entry: dict[str, Any], old_path: str, new_path: str) -> None:
    """Replace the prefix `old_path` with `new_path` in `space_entry`, the YAML mapping of one space."""

    def relocate_path(raw_path: str) -> str:
        path = _expand_config_path(app_context, raw_path)
        if not is_within_directory(path, old_path):
            return raw_path
        return format_config_path(app_context, replace_path_prefix(path, old_path, new_path))

    for key in ("archive", "pins"):
        if key in space_entry:
            space_entry[key] = relocate_path(space_entry[key])
    for key in ("sources", "vaults", "exclude"):
        entries = space_entry.get(key) or []
        for index, entry in enumerate(entries):
            if not isinstance(entry, str):
                entry["path"] = relocate_path(entry["path"])
            elif entry.startswith(("/", "~")):
                entries[index] = relocate_path(entry)


def remove_source(app_context: AppContext, space_name: str, raw_path: str, kind: str | None = None) -> str:
    """Remove the sources at `raw_path`, or only the one of `kind`, and rescan `space_name`.

    Their things are no longer planned for. Their history is retained, and applies again if the source is added back.

    Returns:
        The resolved path, with any password redacted.

    Raises:
        BadInput: The space has no such source.
    """
    app_context.access_control.require_role("admin")
    path = redact_passwords(_resolve_source_path(raw_path))

    def find_source_indices() -> list[int]:
        sources = app_context.copy_with_reloaded_config().get_space_sources(space_name)
        return [
            index
            for index, (source_kind, source_path) in enumerate(sources.kinds_and_paths)
            if redact_passwords(source_path) == path and kind in (None, source_kind)
        ]

    if not find_source_indices():
        description = f"a source of kind '{kind}' in" if kind else "a source of"
        raise BadInput(Notice(f"{path} is not {description} space '{space_name}'", Remedy.LIST_SOURCES))
    with executor.open_write_session(app_context, space_name) as session:
        with app_context.edit_spaces(space_name) as space_entries:
            # The indices are looked up again, because the file may have changed before its lock was acquired.
            for index in reversed(find_source_indices()):
                del space_entries[space_name]["sources"][index]
        audit_log.record_config_change(app_context, "remove", f"source {path}", DeploymentScope("space", space_name))
        session.rescan_and_save()
    return path


def discover_sources(app_context: AppContext, space_name: str) -> list[tuple[str, str]]:
    """Return the kind and path of each valid source on this machine that `space_name` does not have yet."""
    app_context.access_control.require_role("admin")
    valid_sources = []
    for kind in list_plugin_names("sources"):
        with suppress(EbbtideError, OSError):
            for raw_path in load_source_class(kind).discover():
                path = _resolve_source_path(raw_path)
                with suppress(BadInput):
                    validate_source(app_context, space_name, kind, path)
                    valid_sources.append((kind, path))
    configured_sources = []
    if space_name in app_context.config_file.space_configs:
        configured_sources = app_context.get_space_sources(space_name).kinds_and_paths
    return [source for source in dict.fromkeys(valid_sources) if source not in configured_sources]


def _resolve_source_path(raw_path: str) -> str:
    """Return a path that a user has entered as an absolute path without symlinks. A URL is returned unchanged."""
    if is_url(raw_path):
        return raw_path
    return get_file_system().resolve_real_path(os.path.expanduser(raw_path))


def _expand_config_path(app_context: AppContext, raw_path: str) -> str:
    """Make a path from ebbtide.yaml absolute. Unlike `StateDirectory.resolve_path`, do not follow a final symlink."""
    if is_url(raw_path):
        return raw_path
    return resolve_user_path(str(app_context.state_directory.path / os.path.expanduser(raw_path)))


def format_config_path(app_context: AppContext, path: str) -> str:
    """Return `path` as it is written to ebbtide.yaml.

    ~ is not used with a shared store, because the daemons that share it may have different home directories.
    """
    return path if app_context.open_store().is_shared else abbreviate_home_directory(path)
