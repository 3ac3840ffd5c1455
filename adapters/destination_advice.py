"""Describes what an archive or a vault at a location would free or protect."""

from collections.abc import Sequence

from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.adapters.filesystem.devices import get_physical_device
from ebbtide.adapters.filesystem.mount_points import find_mount_point
from ebbtide.engine.redaction import redact_passwords
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.sources import is_url
from ebbtide.engine.space.home_directory import get_home_directory


def list_source_directories(app_context: AppContext, space_name: str) -> list[str]:
    """Return the directories that `space_name` scans, or the home directory if it has none yet."""
    return app_context.get_space_sources(space_name).list_scanned_directories() or [get_home_directory()]


def format_archive_effect(archive: str, source_directories: Sequence[str]) -> str:
    """Return a clause that says on which disks archiving from `source_directories` to `archive` frees space."""
    other_mount_points = sorted(set(map(find_mount_point, source_directories)) - {find_mount_point(archive)})
    if not other_mount_points:
        return "frees no space, because it is on the same disk as your files"
    return f"frees space on the disk at {', '.join(other_mount_points)}"


def format_vault_effect(vault: str, source_directories: Sequence[str]) -> str:
    """Return a clause that says against which losses in `source_directories` a copy in `vault` protects."""
    if not is_url(vault) and get_physical_device(vault) in map(get_physical_device, source_directories):
        return "protects against deletion and overwriting, but not against a failure of the disk"
    return "protects against deletion, overwriting and a failure of the disk with your files"


def format_setting_effects(app_context: AppContext, space_name: str, key: str) -> list[str]:
    """Return a sentence on each destination in the setting `key`, or none if it is not "archive" or "vaults"."""
    space_config = app_context.get_space_config(space_name)
    resolve_path = app_context.state_directory.resolve_path
    source_directories = list_source_directories(app_context, space_name)
    if key == "archive":
        archive = resolve_path(space_config.archive)
        return [f"The archive {abbreviate_path(archive)} {format_archive_effect(archive, source_directories)}."]
    if key == "vaults":
        return [
            f"The vault {abbreviate_path(redact_passwords(vault))} {format_vault_effect(vault, source_directories)}."
            for vault in map(resolve_path, space_config.vaults)
        ]
    return []
