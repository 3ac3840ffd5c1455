"""Says why a directory scan omits a path."""

import logging
import os
from collections.abc import Sequence

from ebbtide.adapters.sources.folder.listing import DirectoryListing
from ebbtide.adapters.sources.folder.walk import DirectoryWalker, PendingDirectory, ScanObservation
from ebbtide.engine.space.globs import compile_exclude_patterns
from ebbtide.engine.space.paths import is_within_directory

_OMITTING_OBSERVATIONS = (
    ScanObservation.EXCLUDED,
    ScanObservation.SKIPPED,
    ScanObservation.SYMLINK,
    ScanObservation.UNREADABLE,
)

_logger = logging.getLogger("ebbtide")


def log_omitted_paths(listing: DirectoryListing, exclude_patterns: Sequence[str]) -> None:
    """Log each path that `listing` omits with its reason, if the debug log is enabled."""
    if _logger.isEnabledFor(logging.DEBUG):
        for observation in _OMITTING_OBSERVATIONS:
            for path, detail in listing.observations[observation].items():
                _logger.debug("Not scanned: %s %s", path, _format_reason(observation, path, detail, exclude_patterns))


def explain_omitted_path(
    walker: DirectoryWalker, roots: Sequence[str], path: str, exclude_patterns: Sequence[str]
) -> str | None:
    """Read the directories from the nearest of `roots` down to `path`, and return why the walk stops, if it does."""
    root = max((root for root in roots if is_within_directory(path, root)), key=len, default=None)
    directory = PendingDirectory(root, immovable_reason="", parent_file_id=None, mount_traits=0) if root else None
    while directory:
        scanned_directory = walker.scan_directory(directory)
        for observation, observed_path, detail in scanned_directory.observations:
            if observation in _OMITTING_OBSERVATIONS and is_within_directory(path, observed_path):
                subject = "it" if observed_path == path else f"its ancestor {observed_path}"
                return f"{subject} {_format_reason(observation, observed_path, detail, exclude_patterns)}"
        subdirectories = scanned_directory.subdirectories
        directory = next((child for child in subdirectories if is_within_directory(path, child.path)), None)
    return None


def _format_reason(observation: ScanObservation, path: str, detail: str, exclude_patterns: Sequence[str]) -> str:
    """Return the predicate of a sentence about `path`."""
    match observation:
        case ScanObservation.EXCLUDED:
            pattern = next(pattern for pattern in exclude_patterns if _is_excluded(path, pattern))
            return f"matches '{pattern}' in the setting 'exclude'"
        case ScanObservation.SYMLINK:
            return f"is a symlink to {os.path.relpath(detail, os.path.dirname(path))}, and symlinks are not followed"
        case ScanObservation.UNREADABLE:
            return f"cannot be read ({detail})"
    return f"is a {detail}"


def _is_excluded(path: str, pattern: str) -> bool:
    matcher = compile_exclude_patterns([pattern])
    return matcher is not None and matcher.is_match(path)
