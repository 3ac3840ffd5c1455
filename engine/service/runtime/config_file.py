"""Loads ebbtide.yaml, and answers queries about its spaces, sources and rule sets."""

import os
from collections.abc import Callable

from ebbtide.engine.errors import EbbtideError
from ebbtide.engine.service.runtime.config_schema import DEFAULT_SPACE_NAME, Config, DeploymentScope, SpaceConfig
from ebbtide.engine.service.runtime.state_directory import StateDirectory
from ebbtide.engine.service.sources import (
    DIRECTORY_SOURCE_KINDS,
    DirectorySourceBase,
    Source,
    is_url,
    load_source_class,
)
from ebbtide.engine.space.paths import is_within_directory
from ebbtide.engine.yaml_file import YamlFile

STORE_ENVIRONMENT_VARIABLE = "EBBTIDE_STORE"


class SpaceSources:
    """The sources that the configuration lists for one space, with absolute paths."""

    def __init__(self, space_config: SpaceConfig, state_directory: StateDirectory) -> None:
        self.kinds_and_paths = [
            (source.kind, state_directory.resolve_path(source.path)) for source in space_config.sources
        ]

    def list_scanned_directories(self) -> list[str]:
        return self._list_paths(lambda source_class: source_class.is_scanned_as_directory)

    def list_document_roots(self) -> list[str]:
        """Return the paths whose documents belong to this space, including those of sources of an unknown kind."""
        return self._list_paths(lambda source_class: source_class.owns_documents, include_unknown_kinds=True)

    def list_read_only_roots(self) -> list[str]:
        return self._list_paths(lambda source_class: source_class.is_read_only)

    def _list_paths(
        self, has_trait: Callable[[type[Source]], bool], *, include_unknown_kinds: bool = False
    ) -> list[str]:
        def is_included(kind: str) -> bool:
            try:
                return has_trait(DirectorySourceBase if kind in DIRECTORY_SOURCE_KINDS else load_source_class(kind))
            except EbbtideError:  # a scan of the space reports the missing plug-in
                return include_unknown_kinds

        return [path for kind, path in self.kinds_and_paths if is_included(kind)]


class ConfigFile:
    """An immutable snapshot of ebbtide.yaml. A missing file gives the defaults.

    Attributes:
        space_configs: The configuration of each space by name, always including the default space.
        store_url: The configured store, which $EBBTIDE_STORE overrides.
    """

    def __init__(self, state_directory: StateDirectory) -> None:
        self._state_directory = state_directory
        path = state_directory.config_path
        # A broken symlink must raise an error rather than count as a missing file.
        self.config = YamlFile.from_path(path).parse_model(Config) if os.path.lexists(path) else Config()
        self.space_configs = {DEFAULT_SPACE_NAME: SpaceConfig()} | self.config.spaces
        self.store_url = os.environ.get(STORE_ENVIRONMENT_VARIABLE) or self.config.store

    def list_spaces_in_scope(self, scope: DeploymentScope) -> list[str]:
        return [space_name for space_name in self.space_configs if self._is_space_in_scope(space_name, scope)]

    def list_rule_sets(
        self, space_name: str | None = None, scope: DeploymentScope | None = None
    ) -> list[tuple[DeploymentScope, str]]:
        """Return the scope and the reference of each configured rule set.

        If `space_name` is given, return only those that apply to that space. Otherwise, if `scope` is given, return
        only those that are deployed for exactly that scope.
        """
        rule_sets = [(shared_rule_set.scope, shared_rule_set.file) for shared_rule_set in self.config.rules]
        for configured_name, space_config in self.space_configs.items():
            rule_sets += [(DeploymentScope("space", configured_name), reference) for reference in space_config.rules]

        def is_requested(rule_set_scope: DeploymentScope) -> bool:
            if space_name:
                return self._is_space_in_scope(space_name, rule_set_scope)
            return scope in (None, rule_set_scope)

        return [(rule_set_scope, reference) for rule_set_scope, reference in rule_sets if is_requested(rule_set_scope)]

    def find_owning_space(self, path: str) -> str | None:
        """Return the name of the space that has the nearest source above `path`."""
        candidates = [
            (len(root), space_name)
            for space_name, space_config in self.space_configs.items()
            for root in SpaceSources(space_config, self._state_directory).list_document_roots()
            if is_within_directory(path, root)
        ]
        if not candidates:
            return None
        _, owning_space_name = max(candidates)
        return owning_space_name

    def list_managed_directories(self) -> list[str]:
        """Return the local directories that Ebbtide writes to, and therefore never scans."""
        destinations = dict.fromkeys(
            path
            for space_config in self.space_configs.values()
            for path in (space_config.archive, space_config.pins, *space_config.vaults)
        )
        local_paths = [self._state_directory.resolve_path(path) for path in destinations if not is_url(path)]
        return [str(self._state_directory.path), *local_paths]

    def _is_space_in_scope(self, space_name: str, scope: DeploymentScope) -> bool:
        return self.space_configs[space_name].is_in_scope(scope) or scope == DeploymentScope("space", space_name)
