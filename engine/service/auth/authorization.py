"""Identifies the caller, and checks the caller's role and access to spaces."""

import getpass
from contextlib import suppress
from typing import NamedTuple

from ebbtide.engine.errors import NotFoundError, PermissionDeniedError, format_unknown_name
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime.config_schema import ROLES, DeploymentScope, Role, SpaceConfig, UserConfig


class Identity(NamedTuple):
    """The caller of a use case.

    Attributes:
        name: The user name, as recorded in the audit log.
        token_name: The name of the token that the caller authenticated with. It is empty for a caller who can read
            the state directory, who needs no token and is an admin.
    """

    name: str
    token_name: str = ""


SCHEDULER_IDENTITY = Identity("(schedule)")
ADMIN_USER = UserConfig(role="admin")


def get_local_identity() -> Identity:
    """Return the identity of the operating system's user, with a placeholder name if that user has none."""
    with suppress(KeyError, OSError):
        return Identity(getpass.getuser())
    return Identity("(owner)")


class AccessControl:
    """The permissions of one user."""

    def __init__(self, user_name: str, user_config: UserConfig, space_configs: dict[str, SpaceConfig]) -> None:
        self.user_name = user_name
        self.user_config = user_config
        self._space_configs = space_configs

    @property
    def accessible_space_names(self) -> list[str]:
        return [space_name for space_name in self._space_configs if self._can_access_space(space_name)]

    def _can_access_space(self, space_name: str) -> bool:
        if space_name not in self._space_configs:
            return False
        if self.has_role("admin") or space_name in self.user_config.spaces:
            return True
        space_config = self._space_configs[space_name]
        return any(space_config.is_in_scope(scope) for scope in self.user_config.list_scopes(self.user_name))

    def has_role(self, role: Role) -> bool:
        """Return whether the user has `role` or a higher one."""
        return ROLES.index(self.user_config.role) >= ROLES.index(role)

    def require_role(self, role: Role, space_name: str | None = None) -> None:
        """Check that the user has at least `role` and, if `space_name` is set, can access that space.

        Raises:
            NotFoundError: The space does not exist or is inaccessible. The error is the same in both cases, so that
                it does not reveal the spaces of other groups.
            PermissionDeniedError: The user's role is lower than `role`.
        """
        if space_name is not None and not self._can_access_space(space_name):
            remedy = Remedy.CREATE_SPACE if self.has_role("admin") else None
            raise NotFoundError(Notice(format_unknown_name("space", space_name, self.accessible_space_names), remedy))
        if not self.has_role(role):
            raise PermissionDeniedError(
                f"permission denied: role '{role}' is required, "
                f"but user '{self.user_name}' has role '{self.user_config.role}'"
            )

    def require_scope_permission(self, scope: DeploymentScope) -> None:
        """Check that the user may change the rule sets of `scope`, raising the same errors as `require_role`."""
        if scope.kind == "space":
            self.require_role("rule-editor", scope.name)
            return
        self.require_role("rule-editor")
        if scope not in self.user_config.list_scopes(self.user_name) and not self.has_role("admin"):
            raise PermissionDeniedError(f"permission denied: only an admin can change the rule sets for {scope}")
