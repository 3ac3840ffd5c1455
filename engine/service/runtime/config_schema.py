"""Defines the schema of ebbtide.yaml. The field names of the models are its keys."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple, get_args
from urllib.parse import unquote

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveInt,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from ebbtide.engine.service.runtime import schedules
from ebbtide.engine.service.runtime.remote_urls import parse_remote_scheme
from ebbtide.engine.service.sources import is_url
from ebbtide.engine.space.quantities import parse_numeric_value, parse_quantity
from ebbtide.engine.space.schema import SECONDS_PER_DAY, DataType
from ebbtide.engine.yaml_file import YamlModel

DEFAULT_SPACE_NAME = "default"
# These are precompiled, because pydantic takes 50 ms to compile them from strings, which would delay every command.
SPACE_NAME_PATTERN = re.compile(r"^\w[\w-]{0,63}\Z")
USER_NAME_PATTERN = re.compile(r"^\w[\w.@+-]{0,99}\Z")
Role = Literal["viewer", "reviewer", "rule-editor", "admin"]  # each role includes the permissions of those before it
ROLES: tuple[Role, ...] = get_args(Role)
SCHEDULED_JOB_NAMES = ("assess", "preserve", "act", "verify", "analyse")


def _parse_fraction(raw_value: object) -> float:
    """Parse a number or a percentage."""
    _, fraction = parse_quantity(str(raw_value))
    return fraction


def _normalize_role(raw_role: object) -> str:
    return str(raw_role).lower().replace(" ", "-").replace("_", "-")


def _require_local_path(path: str) -> str:
    """Return `path`, converting a file:// URL to a path. Raise `ValueError` for any other URL."""
    if path.startswith("file://"):
        return unquote(path.removeprefix("file://"))
    if is_url(path):
        raise ValueError("the archive must be a directory, not a URL; mount the remote location and name its path")
    return path


def _require_supported_vault(vault: str) -> str:
    if is_url(vault) and not vault.startswith("file://"):
        parse_remote_scheme(vault)
    return vault


def _require_https_origin(url: str) -> str:
    if not re.fullmatch(r"https://[\w.-]+(:\d+)?/?", url):
        raise ValueError(f"expected an https:// URL without a path, not {url!r}")
    return url


def _create_shorthand_validator(key: str) -> BeforeValidator:
    """Return a validator that accepts a plain string as shorthand for the mapping `{key: string}`."""
    return BeforeValidator(lambda raw_value: {key: raw_value} if isinstance(raw_value, str) else raw_value)


ScheduleExpression = Annotated[str, AfterValidator(schedules.normalize_schedule)]
UnitFraction = Annotated[float, BeforeValidator(_parse_fraction), Field(ge=0, le=1)]
DurationSeconds = Annotated[
    float, BeforeValidator(lambda raw_value: parse_numeric_value(raw_value, DataType.DURATION)), Field(ge=0)
]


class SourceConfig(YamlModel):
    kind: str = Field(default="folder", description="The kind of source, such as `folder`, `mail` or `notes`.")
    path: str = Field(description="The file, directory or URL to read.")


class DeploymentScope(NamedTuple):
    """The target of a rule set deployment: a space, an organisation, a group, a user, or everyone."""

    kind: str
    name: str = ""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}".strip()


class SharedRuleSetConfig(YamlModel):
    """A rule set for all the spaces of an organisation, a group or a user or, if none is named, for every space."""

    file: str = Field(description="The path of a rule set file, or the name of a shipped rule set.")
    organisation: str | None = Field(
        default=None, description="Limits the rule set to the spaces of this organisation."
    )
    group: str | None = Field(default=None, description="Limits the rule set to the spaces of this group.")
    user: str | None = Field(default=None, description="Limits the rule set to the spaces of this user.")

    @model_validator(mode="after")
    def _require_single_scope(self) -> SharedRuleSetConfig:
        if len(self.model_fields_set - {"file"}) > 1:
            raise ValueError("specify at most one of 'organisation', 'group' and 'user'")
        return self

    @property
    def scope(self) -> DeploymentScope:
        scopes = (DeploymentScope(key, value) for key, value in self if key != "file" and value)
        return next(scopes, DeploymentScope("everyone"))


class ScheduleConfig(YamlModel):
    """When the daemon runs each job."""

    assess: ScheduleExpression = Field(default="1h", description="When to scan all sources.")
    preserve: ScheduleExpression = Field(
        default="1d", description="When to make vault copies. `unattended` must list `preserve`."
    )
    act: ScheduleExpression = Field(default="1d", description="When to execute the other actions in `unattended`.")
    verify: ScheduleExpression = Field(
        default="30d", description="When to check and repair archived files and vault copies."
    )
    analyse: ScheduleExpression = Field(
        default="6h",
        description="When to run the analyses that are too slow for a plan. New input also starts this job, unless it"
        " is `never`.",
    )
    preserve_below: UnitFraction = Field(
        default=0.5, description="The preserve job copies a document only if its buoyancy is below this value."
    )
    preserve_after: DurationSeconds = Field(
        default=7 * SECONDS_PER_DAY, description="How long buoyancy must have stayed below `preserve_below`."
    )
    max_age: DurationSeconds = Field(
        default=900, description="The maximum age of a decision in a response of the daemon."
    )


class SpaceConfig(YamlModel):
    scenario: str = Field(
        default="desktop", description="The name of a shipped scenario, or the path of a scenario file."
    )
    strategy: str = Field(
        default="conservative",
        description="One of the scenario's strategies: `conservative`, `balanced` or `focused` in the shipped "
        "scenarios.",
    )
    sources: list[Annotated[SourceConfig, _create_shorthand_validator("path")]] = Field(
        default=[],
        description="The sources to read. A plain path is a `folder` source. Change this with `ebbtide sources`.",
    )
    exclude: list[str] = Field(
        default=[], description="Glob patterns for what scans omit. Each is matched against names and whole paths."
    )
    rules: list[str] = Field(
        default=[],
        description="The rule sets that apply in addition to the scenario's. Change this with `ebbtide rules`.",
    )
    organisation: str | None = Field(default=None, description="The organisation whose shared rule sets apply.")
    groups: list[str] = Field(
        default=[], description="The groups whose shared rule sets apply, and whose members can access the space."
    )
    user: str | None = Field(
        default=None, description="The user whose shared rule sets apply, and who can access the space."
    )
    archive: Annotated[str, AfterValidator(_require_local_path)] = Field(
        default="~/Ebbtide/Archive",
        description="The directory to which unused files are moved. It cannot be a remote URL.",
    )
    vaults: list[Annotated[str, AfterValidator(_require_supported_vault)]] = Field(
        default=["~/Ebbtide/Vault"],
        description="The directories, or the URLs on S3, SFTP or WebDAV, that hold verified copies.",
    )
    keep_copies_in: list[str] = Field(
        default=[],
        description="The directories whose copy of a duplicate is the one that is retained, most preferred first.",
    )
    move_synced: bool = Field(
        default=False,
        description="Whether files may move out of a synced directory such as Dropbox, which deletes them for "
        "everyone who shares it.",
    )
    allow_unencrypted: bool = Field(
        default=False,
        description="Whether content from an encrypted volume may go to an unencrypted archive, vault or index.",
    )
    versions: PositiveInt | None = Field(
        default=None,
        description="The number of versions of each document to keep in each vault. By default, all are kept.",
    )
    condense_keeps: UnitFraction = Field(
        default=0.2, description="The share of a collection that the action `condense` leaves in place."
    )
    desktop: list[Literal["pin", "hide", "tag"]] = Field(
        default=[], description="The desktop integrations to enable: any of `pin`, `hide` and `tag`."
    )
    pins: str = Field(default="~/Ebbtide/Pinned", description="The directory for the symlinks to pinned documents.")
    unattended: list[Literal["archive", "condense", "preserve", "pin", "hide", "tag"]] = Field(
        default=[],
        description="The actions that the daemon and `apply --unattended` may execute without approval: any of "
        "`archive`, `condense`, `preserve`, `pin`, `hide` and `tag`.",
    )
    schedule: Annotated[ScheduleConfig, _create_shorthand_validator("assess")] = Field(
        default_factory=ScheduleConfig, description="When the daemon runs each job. A plain value sets `assess`."
    )

    @field_validator("schedule")
    @classmethod
    def _require_unattended_preserve(cls, schedule: ScheduleConfig, info: ValidationInfo) -> ScheduleConfig:
        """Reject an explicit schedule for the preserve job if `unattended` does not allow that job to run."""
        if "unattended" not in info.data:  # that field is invalid, and has its own error
            return schedule
        is_preserve_scheduled = "preserve" in schedule.model_fields_set and schedule.preserve != "never"
        if is_preserve_scheduled and "preserve" not in info.data["unattended"]:
            raise ValueError("the preserve job runs on a schedule only if 'unattended' lists preserve")
        return schedule

    def is_in_scope(self, scope: DeploymentScope) -> bool:
        """Return whether this space belongs to `scope`, ignoring case.

        The result is False for a scope of the kind "space", because a `SpaceConfig` does not store its own name.
        """
        member_names: Sequence[str | None]
        match scope.kind:
            case "everyone":
                member_names = [""]
            case "organisation":
                member_names = [self.organisation]
            case "group":
                member_names = self.groups
            case "user":
                member_names = [self.user]
            case _:
                return False
        return any(name is not None and name.lower() == scope.name.lower() for name in member_names)


class UserConfig(YamlModel):
    """A user's role and grants.

    A user can access the spaces of their `groups`, the spaces whose `user` they are, and those listed in `spaces`.
    An admin can access every space.
    """

    role: Annotated[Role, BeforeValidator(_normalize_role)] = Field(
        default="viewer", description="One of `viewer`, `reviewer`, `rule-editor` and `admin`."
    )
    groups: list[str] = Field(default=[], description="The groups whose spaces the user can access.")
    spaces: list[str] = Field(default=[], description="Further spaces that the user can access.")

    @property
    def grant_descriptions(self) -> list[str]:
        return [*(f"group {group}" for group in self.groups), *(f"space {space}" for space in self.spaces)]

    def list_scopes(self, user_name: str) -> list[DeploymentScope]:
        """Return the scopes that this user belongs to: their personal scope and one for each group."""
        return [DeploymentScope("user", user_name), *(DeploymentScope("group", group) for group in self.groups)]


class Config(YamlModel):
    store: str | None = Field(
        default=None,
        description="The URL of a PostgreSQL database. By default, the store is SQLite. Change this with `ebbtide "
        "store move`.",
    )
    cluster: str | None = Field(
        default=None, description="The address of a Dask scheduler, such as `tcp://scheduler:8786`."
    )
    public_url: Annotated[str, AfterValidator(_require_https_origin)] | None = Field(
        default=None, description="The `https://` address of a reverse proxy in front of the daemon."
    )
    users: dict[Annotated[str, StringConstraints(pattern=USER_NAME_PATTERN)], UserConfig] = Field(
        default={},
        description="The users of the web pages and the REST API, by name. Change this with `ebbtide users`.",
    )
    photo_model: str | None = Field(
        default=None, description="A directory with the image model's files. By default, they are downloaded."
    )
    rules: list[Annotated[SharedRuleSetConfig, _create_shorthand_validator("file")]] = Field(
        default=[], description="The rule sets that several spaces share. Change this with `ebbtide rules`."
    )
    spaces: dict[
        Annotated[str, StringConstraints(pattern=SPACE_NAME_PATTERN)],
        Annotated[SpaceConfig, BeforeValidator(lambda raw_config: raw_config or {})],
    ] = Field(default={}, description="The settings of each space, by name.")
