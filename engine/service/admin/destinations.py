"""Checks and prepares a new location for the archive, the vaults or the pins of a space."""

from collections.abc import Iterator, Sequence

from ebbtide.engine.errors import BadInput, OperationRejectedError, format_error_reason
from ebbtide.engine.redaction import redact_passwords
from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.sources import is_url
from ebbtide.engine.space.paths import is_within_directory
from ebbtide.engine.store import journal


def validate_destinations(
    app_context: AppContext, key: str, raw_value: str | Sequence[str], new_source_directories: Sequence[str] = ()
) -> None:
    """Raise `BadInput` if a directory in `raw_value`, the new value of the setting `key`, cannot be used."""
    for path in _resolve_paths(app_context, raw_value):
        if is_url(path):
            continue
        if get_file_system().is_regular_file(path):
            raise BadInput(f"{path} is a file, but '{key}' must name a directory")
        for space_name, space_config in app_context.config_file.space_configs.items():
            for root in (*app_context.get_space_sources(space_name).list_document_roots(), *new_source_directories):
                if is_within_directory(root, path):
                    raise BadInput(
                        f"{path} contains the source {root}, which would no longer be scanned; choose another directory"
                    )
            for other_key in {"archive", "vaults", "pins"} - {key}:
                for other_path in _resolve_paths(app_context, getattr(space_config, other_key)):
                    if is_within_directory(path, other_path) or is_within_directory(other_path, path):
                        raise BadInput(
                            f"{path} overlaps {other_path}, which the setting '{other_key}' of space '{space_name}' "
                            "names; choose a separate directory"
                        )


def prepare_destinations(
    app_context: AppContext, space_name: str, key: str, old_raw_value: str | Sequence[str]
) -> Iterator[str]:
    """Create the directories that the setting `key` now names.

    Yields:
        A warning for each that cannot be created, and for each directory of `old_raw_value` that still holds files.
    """
    new_paths = _resolve_paths(app_context, getattr(app_context.get_space_config(space_name), key))
    old_paths = _resolve_paths(app_context, old_raw_value)
    with app_context.open_database(space_name).read_transaction() as connection:
        used_paths = [path for path in (*old_paths, *new_paths) if journal.is_destination_in_use(connection, path)]
    for path in new_paths:
        if not is_url(path) and path not in used_paths:  # one that is in use and missing is offline
            try:
                get_file_system().create_destination_directory(path)
            except (OperationRejectedError, OSError) as error:
                yield f"{path} cannot be used yet: {format_error_reason(error)}."
    for path in used_paths:
        if path not in new_paths and key != "pins":
            yield f"The files in {redact_passwords(path)} stay there, and can still be restored; do not delete it."


def _resolve_paths(app_context: AppContext, raw_value: str | Sequence[str]) -> list[str]:
    raw_paths = [raw_value] if isinstance(raw_value, str) else raw_value
    return [app_context.state_directory.resolve_path(raw_path.removeprefix("file://")) for raw_path in raw_paths]
