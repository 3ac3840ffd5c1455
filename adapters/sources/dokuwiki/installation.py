"""Locates the data directory of a DokuWiki installation, and reads its settings and users."""

import os
import re
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote_plus

from ebbtide.adapters.sources.dokuwiki.page_ids import NamingSettings
from ebbtide.adapters.sources.units import Unit, build_file_unit
from ebbtide.engine.space import internal_fields

DEBIAN_DATA_DIRECTORY = "/var/lib/dokuwiki/data"
_DEBIAN_CONFIG_DIRECTORY = "/etc/dokuwiki"
_SETTINGS_FILE_NAMES = ("local.php", "local.protected.php")  # the later file takes precedence
_USERS_FILE_NAME = "users.auth.php"

_SETTING_ASSIGNMENT = re.compile(r"""^\s*\$conf\[['"](\w+)['"]\]\s*=\s*['"]?(.*?)['"]?\s*;""", re.MULTILINE)
_COMMENT = re.compile(r"(?<!\\)#.*")
_UNESCAPED_COLON = re.compile(r"(?<!\\):")
_ESCAPED_CHARACTER = re.compile(r"\\(.)")


class WikiUser(NamedTuple):
    address: str  # the email address, or the login if there is none
    full_name: str


class Installation:
    """The configuration of the wiki at `root`, which is its installation directory or its data directory.

    Without configuration files, the default settings apply and users are identified by their logins.
    """

    def __init__(self, root: str) -> None:
        is_data_directory = os.path.isdir(f"{root}/pages")
        if root in (DEBIAN_DATA_DIRECTORY, os.path.dirname(DEBIAN_DATA_DIRECTORY)):
            config_directory = _DEBIAN_CONFIG_DIRECTORY
        elif is_data_directory:
            config_directory = f"{os.path.dirname(root)}/conf"
        else:
            config_directory = f"{root}/conf"

        self._config_files: dict[str, Unit] = {}
        for file_name in (*_SETTINGS_FILE_NAMES, _USERS_FILE_NAME):
            path = f"{config_directory}/{file_name}"
            with suppress(OSError):
                self._config_files[file_name] = build_file_unit(path, root, os.stat(path))
        self.config_fingerprint = sum(file.file_fields[internal_fields.CTIME] for file in self._config_files.values())

        settings_text = "\n".join(map(self._read_config_file, _SETTINGS_FILE_NAMES))
        settings = dict(_SETTING_ASSIGNMENT.findall(settings_text))
        if is_data_directory:
            self.data_directory = root
        else:
            self.data_directory = os.path.normpath(os.path.join(root, settings.get("savedir", "data")))
        self.naming = NamingSettings(
            start=settings.get("start") or "start",
            sepchar=settings.get("sepchar") or "_",
            useslash=settings.get("useslash", "0").lower() not in ("", "0", "false"),
        )

    @cached_property
    def users_by_login(self) -> dict[str, WikiUser]:
        """The entries of the users file, by lower-case login."""
        users = {}
        for line in self._read_config_file(_USERS_FILE_NAME).splitlines():
            escaped_fields = _UNESCAPED_COLON.split(_COMMENT.sub("", line))
            match [_ESCAPED_CHARACTER.sub(r"\1", field) for field in escaped_fields]:
                case [login, _password_hash, full_name, email_address, *_]:
                    users[login.strip().lower()] = WikiUser(email_address or login, unquote_plus(full_name))
        return users

    def _read_config_file(self, file_name: str) -> str:
        """Return the text of a configuration file, or "" if it is missing or unreadable."""
        with suppress(OSError, KeyError):
            return self._config_files[file_name].text()
        return ""
