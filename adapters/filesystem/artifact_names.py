"""Names the files, tags and directories that Ebbtide writes on a desktop, so that its sources can ignore them."""

import os
import sys

INDEX_FILE_NAME = "Ebbtide index.txt"
TAGS_XATTR_NAME = "user.xdg.tags"
TAG_PREFIX = "ebbtide/"


def get_home_trash_directory() -> str:
    """Return the real path of the Trash in the user's home directory, which need not exist."""
    if sys.platform == "darwin":
        trash_directory = "~/.Trash"
    else:
        data_directory = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
        trash_directory = f"{data_directory}/Trash"
    return os.path.realpath(os.path.expanduser(trash_directory))
