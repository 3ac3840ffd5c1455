"""Holds a copy of ebbtide.yaml for editing, so that commands and the daemon never read an invalid edit."""

import os

from ebbtide.engine.atomic_write import write_file_atomically
from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.service.runtime.config_schema import Config
from ebbtide.engine.service.runtime.state_directory import StateDirectory
from ebbtide.engine.settings import load_settings
from ebbtide.engine.yaml_file import YamlFile


class ConfigDraft:
    """Creates the file `path` with the current content of ebbtide.yaml, which need not be valid or exist."""

    def __init__(self, state_directory: StateDirectory) -> None:
        self._state_directory = state_directory
        self._original_content = self._read_config_content()
        self.path = state_directory.path / f"ebbtide.draft-{os.getpid()}.yaml"
        state_directory.ensure_exists()
        write_file_atomically(self.path, self._original_content)

    def _read_config_content(self) -> bytes:
        config_path = self._state_directory.config_path
        return config_path.read_bytes() if os.path.lexists(config_path) else b""

    def save_changes(self) -> bool:
        """Replace ebbtide.yaml with the draft, delete the draft, and return whether the content has changed.

        Raises:
            BadInput: The draft is invalid.
            OperationRejectedError: ebbtide.yaml has changed since the draft was created.
        """
        config = YamlFile.from_path(self.path).parse_model(Config)
        for space_config in config.spaces.values():
            load_settings(self._state_directory.resolve_name_or_path(space_config.scenario), space_config.strategy)
        content = self.path.read_bytes()
        has_changed = content != self._original_content
        if has_changed:
            config_path = self._state_directory.config_path
            with self._state_directory.create_config_lock():
                if self._read_config_content() != self._original_content:
                    raise OperationRejectedError(
                        f"another command changed {config_path} while you were editing; your edit is in {self.path}"
                    )
                write_file_atomically(config_path.resolve(), content)
        self.path.unlink()
        return has_changed
