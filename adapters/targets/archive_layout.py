"""Maps a document's path to its path in the archive, and back.

`/home/ann/a.pdf` goes to `ARCHIVE/home/ann/a.pdf` or, if that exists, to `ARCHIVE/@2/home/ann/a.pdf`. `ARCHIVE` and
each `@N` is a *tree*. An empty marker directory in a tree names the installation that writes to it.
"""

import os
import re
from contextlib import suppress

from ebbtide.adapters.filesystem.mounts import get_cached_mount_table
from ebbtide.engine.space.paths import is_within_directory

# The directory, in an archive or a vault, that keeps the content that repairs have replaced.
DISPLACED_DIRECTORY = "Replaced by ebbtide verify"
_OWNER_MARKER_PREFIX = ".ebbtide-owner-"
_RESTRICTED_FILESYSTEM_TYPES = ("vfat", "msdos", "exfat", "ntfs", "ntfs3", "fuseblk", "cifs", "smb3")
_RESERVED_CHARACTER_PATTERN = re.compile(r"""[\x01-\x1f"*:<>?\\|]|[ .](?=/|$)""")
_ESCAPED_CHARACTER_PATTERN = re.compile("[\uf001-\uf07f]")
_ESCAPE_OFFSET = 0xF000  # into Unicode's private use area, as Cygwin and WSL do


def get_tree_path(root: str, tree_number: int) -> str:
    """Return the path of a tree of the archive `root`. Tree 1 is `root` itself."""
    return f"{root}/@{tree_number}" if tree_number > 1 else root


def list_trees(root: str) -> list[str]:
    """Return the paths of the trees of the archive `root`, in numerical order."""
    tree_numbers = sorted(int(name[1:]) for name in list_directory_entries(root) if re.fullmatch(r"@\d+", name))
    return [root, *(f"{root}/@{number}" for number in tree_numbers)]


def find_original_path(root: str, stored_path: str) -> str | None:
    """Return the path that is archived at `stored_path`, or None if that is not in the archive `root`."""
    if not is_within_directory(stored_path, root):
        return None
    path_in_tree = re.sub(r"^/@\d+(?=/|$)", "", stored_path.removeprefix(root)) or "/"
    return unescape_path(path_in_tree) if has_restricted_names(root) else path_in_tree


def list_directory_entries(directory: str) -> list[str]:
    """Return the names in `directory`, or an empty list if it is not a directory."""
    return os.listdir(directory) if os.path.isdir(directory) else []


def read_tree_owner(tree: str) -> str | None:
    """Return the id of the installation that has claimed `tree`, or None if it is unclaimed.

    If two installations have claimed it concurrently, the lowest id wins, so that both agree on the owner.
    """
    owner_ids = [
        name.removeprefix(_OWNER_MARKER_PREFIX)
        for name in list_directory_entries(tree)
        if name.startswith(_OWNER_MARKER_PREFIX)
    ]
    return min(owner_ids, default=None)


def claim_tree(tree: str, installation_id: str) -> bool:
    """Claim `tree` unless another installation has, and return whether it belongs to `installation_id`."""
    if read_tree_owner(tree) is None:
        for directory in (tree, f"{tree}/{_OWNER_MARKER_PREFIX}{installation_id}"):
            with suppress(FileExistsError):
                os.mkdir(directory, 0o700)
    return read_tree_owner(tree) == installation_id


def has_restricted_names(root: str) -> bool:
    """Return whether the file system of `root` rejects the characters that Windows reserves."""
    mount = get_cached_mount_table().find_mount(root)
    return bool(mount and mount.filesystem_type in _RESTRICTED_FILESYSTEM_TYPES)


def escape_path(path: str) -> str:
    """Replace the characters that Windows reserves, and a trailing space or dot, with private-use characters."""
    return _RESERVED_CHARACTER_PATTERN.sub(lambda match: chr(_ESCAPE_OFFSET + ord(match[0])), path)


def unescape_path(path: str) -> str:
    """Reverse `escape_path`."""
    return _ESCAPED_CHARACTER_PATTERN.sub(lambda match: chr(ord(match[0]) - _ESCAPE_OFFSET), path)
