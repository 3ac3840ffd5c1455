"""Reads and changes single settings of ebbtide.yaml, by keys such as `archive` or `schedule.verify`."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, get_origin

from pydantic import BaseModel

from ebbtide.engine.errors import BadInput, FaultyFile, format_unknown_name
from ebbtide.engine.redaction import redact_passwords
from ebbtide.engine.service.admin.destinations import prepare_destinations, validate_destinations
from ebbtide.engine.service.admin.spaces import format_config_path
from ebbtide.engine.service.auth import audit_log
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.config_editing import (
    create_round_trip_yaml,
    ensure_space_entry,
    require_other_spaces_unchanged,
)
from ebbtide.engine.service.runtime.config_schema import Config, DeploymentScope, ScheduleConfig, SpaceConfig
from ebbtide.engine.service.sources import is_url
from ebbtide.engine.settings import is_file_reference, load_settings

_DESTINATION_KEYS = ("archive", "vaults", "pins")
_PATH_KEYS = (*_DESTINATION_KEYS, "photo_model")
_DURATION_KEYS = ("schedule.preserve_after", "schedule.max_age")  # the schema converts these to seconds
_SECONDS_BY_UNIT = {"d": 86_400, "h": 3600, "min": 60}
_KEYWORD_LIST_KEYS = ("desktop", "unattended", "groups")  # their items contain no comma, so one may separate them
_PATH_SEPARATOR_PATTERN = re.compile(r",\s*(?=[/~]|\w+://)")  # a comma that a path or a URL follows
# Changing these takes more than an edit of the file, so each has its own command.
_COMMAND_BY_READ_ONLY_KEY = {"sources": "sources", "rules": "rules", "users": "users", "store": "store move"}


class Setting(NamedTuple):
    """The effective value of a key, without passwords. `space_name` is None for a key that applies to all spaces."""

    key: str
    value: Any
    is_default: bool
    space_name: str | None


class SettingChange(NamedTuple):
    setting: Setting
    warnings: list[str]


class _KeyInfo(NamedTuple):
    model: type[BaseModel]  # the model that has the last component of the key as a field
    is_global: bool


_INFO_BY_KEY = {
    **{name: _KeyInfo(SpaceConfig, is_global=False) for name in SpaceConfig.model_fields if name != "schedule"},
    **{f"schedule.{name}": _KeyInfo(ScheduleConfig, is_global=False) for name in ScheduleConfig.model_fields},
    **{name: _KeyInfo(Config, is_global=True) for name in Config.model_fields if name not in ("spaces", "rules")},
}
EDITABLE_KEYS = tuple(key for key in _INFO_BY_KEY if key not in _COMMAND_BY_READ_ONLY_KEY)


def list_settings(app_context: AppContext, space_name: str, raw_key: str | None = None) -> list[Setting]:
    """Return the setting `raw_key` or those below it, by default all. Raise `BadInput` if there is no such key."""
    app_context.access_control.require_role("admin")
    keys = list(_INFO_BY_KEY)
    if raw_key:
        keys = [key for key in keys if key.startswith(f"{raw_key}.")] or [_resolve_key(raw_key)]
    app_context.get_space_config(space_name)  # raises for an unknown space
    return [_read_setting(app_context.config_file.config, space_name, key) for key in keys]


def change_setting(
    app_context: AppContext, space_name: str, raw_key: str, raw_values: Sequence[str] | None
) -> SettingChange:
    """Set `raw_key` to `raw_values` as a user types them, or reset it to its default if they are None.

    Raises:
        BadInput: The key or the value is invalid, in which case the file is unchanged.
    """
    app_context.access_control.require_role("admin")
    key = _resolve_key(raw_key)
    if key in _COMMAND_BY_READ_ONLY_KEY:
        raise BadInput(Notice(f"'{key}' cannot be set directly", Remedy.USE_COMMAND, _COMMAND_BY_READ_ONLY_KEY[key]))
    old_space_config = app_context.get_space_config(space_name)
    value = None if raw_values is None else _parse_value(app_context, key, raw_values)
    if key in _DESTINATION_KEYS:
        new_value = SpaceConfig.model_fields[key].default if value is None else value
        validate_destinations(app_context, key, new_value)
    elif key in ("scenario", "strategy"):
        new_config = old_space_config.model_copy(update={key: value or SpaceConfig.model_fields[key].default})
        load_settings(app_context.state_directory.resolve_name_or_path(new_config.scenario), new_config.strategy)

    is_global = _INFO_BY_KEY[key].is_global

    def check_change(old_config: Config, new_config: Config) -> None:
        require_other_spaces_unchanged(space_name, old_config, new_config)
        if value is None and not _read_setting(new_config, space_name, key).is_default:
            raise BadInput(Notice(f"'{key}' is inherited through a YAML anchor in ebbtide.yaml", Remedy.EDIT_CONFIG))

    try:
        with app_context.edit_config(check_change) as document:
            _write_value(document if is_global else ensure_space_entry(document, space_name)[space_name], key, value)
    except FaultyFile as error:  # its locations are in a text that was never saved
        problem = error.problems[0]
        raise BadInput("; ".join(filter(None, (problem.message, problem.hint)))) from None

    setting = _read_setting(app_context.config_file.config, space_name, key)
    scope = None if is_global else DeploymentScope("space", space_name)
    audit_log.record_config_change(app_context, "change", f"setting {key} to {setting.value}", scope)
    warnings = []
    if key in _DESTINATION_KEYS:
        warnings = list(prepare_destinations(app_context, space_name, key, getattr(old_space_config, key)))
    return SettingChange(setting, warnings)


def validate_destination_setting(
    app_context: AppContext, key: str, raw_values: Sequence[str], new_source_directories: Sequence[str]
) -> None:
    """Raise `BadInput` if `raw_values` would be invalid for `key` after adding `new_source_directories`."""
    validate_destinations(app_context, key, _parse_value(app_context, key, raw_values), new_source_directories)


def _resolve_key(raw_key: str) -> str:
    key = raw_key.lower().replace("-", "_")
    if key not in _INFO_BY_KEY:
        raise BadInput(Notice(format_unknown_name("setting", raw_key, _INFO_BY_KEY), Remedy.LIST_SETTINGS))
    return key


def _read_setting(config: Config, space_name: str, key: str) -> Setting:
    is_global = _INFO_BY_KEY[key].is_global
    model: BaseModel = config if is_global else config.spaces.get(space_name, SpaceConfig())
    *parent_names, field_name = key.split(".")
    for parent_name in parent_names:
        model = getattr(model, parent_name)
    value = _redact_strings(model.model_dump(include={field_name})[field_name])
    if key in _DURATION_KEYS:
        value = _format_exact_duration(value)
    is_default = field_name not in model.model_fields_set
    return Setting(key, value, is_default, space_name=None if is_global else space_name)


def _format_exact_duration(seconds: float) -> str:
    """Return `seconds` in the largest unit that divides it, in the form that the setting accepts."""
    unit = next((unit for unit, unit_seconds in _SECONDS_BY_UNIT.items() if seconds % unit_seconds == 0), "min")
    return f"{seconds / _SECONDS_BY_UNIT[unit]:g}{unit}"


def _redact_strings(value: Any) -> Any:
    match value:
        case str():
            return redact_passwords(value)
        case list():
            return [_redact_strings(item) for item in value]
        case dict():
            return {name: _redact_strings(item) for name, item in value.items()}
    return value


def _parse_value(app_context: AppContext, key: str, raw_values: Sequence[str]) -> str | list[str]:
    """Return the YAML value for `raw_values`. The schema gives it its type when the file is validated."""
    field = _INFO_BY_KEY[key].model.model_fields[key.rpartition(".")[2]]
    if get_origin(field.annotation) is list:
        return [_parse_item(app_context, key, item) for item in _split_items(key, raw_values)]
    if len(raw_values) != 1:
        raise BadInput(f"'{key}' takes one value, not {len(raw_values)}; quote a value that contains spaces")
    return _parse_item(app_context, key, raw_values[0])


def _split_items(key: str, raw_values: Sequence[str]) -> Iterator[str]:
    """Yield the items of a list, which may also be typed as one YAML list such as `[pin, hide]` or `[]`."""
    from ruamel.yaml.error import YAMLError

    for raw_value in raw_values:
        if len(raw_values) == 1 and _is_yaml_list(key, raw_value):
            try:
                yield from map(str, create_round_trip_yaml().load(raw_value))
            except YAMLError:
                raise BadInput(f"{raw_value!r} is not a valid YAML list; pass each item as an argument") from None
        elif key in _KEYWORD_LIST_KEYS:
            yield from filter(None, map(str.strip, raw_value.split(",")))
        elif key == "vaults":
            yield from _PATH_SEPARATOR_PATTERN.split(raw_value)
        else:
            yield raw_value


def _is_yaml_list(key: str, raw_value: str) -> bool:
    """Return whether `raw_value` is a list in brackets, as opposed to a glob such as `[0-9]` for `exclude`."""
    if not (raw_value.startswith("[") and raw_value.endswith("]")):
        return False
    return key != "exclude" or raw_value == "[]" or ", " in raw_value or raw_value[1] in "'\""


def _parse_item(app_context: AppContext, key: str, raw_value: str) -> str:
    """Make a path absolute, because a relative one in the file would start from the state directory."""
    if not raw_value.strip():
        raise BadInput(Notice(f"the value of '{key}' is empty", Remedy.RESET_SETTING, key))
    is_path = key in _PATH_KEYS or (key == "scenario" and is_file_reference(raw_value))
    if is_path and not is_url(raw_value):
        return format_config_path(app_context, os.path.abspath(os.path.expanduser(raw_value)))
    return raw_value


def _write_value(mapping: Any, key: str, value: str | list[str] | None) -> None:
    """Set `key` in the YAML `mapping`, or remove it if `value` is None."""
    *parent_names, field_name = key.split(".")
    for parent_name in parent_names:
        parent = mapping.get(parent_name) or {}
        mapping[parent_name] = {"assess": parent} if isinstance(parent, str) else parent  # `schedule: 1h` is shorthand
        mapping = mapping[parent_name]
    if value is None:
        mapping.pop(field_name, None)
    elif isinstance(value, list) and isinstance(mapping.get(field_name), list):
        _update_list(mapping[field_name], value)
    else:
        mapping[field_name] = _convert_scalar(value) if isinstance(value, str) else value


def _update_list(items: list[str], new_items: list[str]) -> None:
    """Make the YAML list `items` equal to `new_items` in place, so that the remaining items keep their comments."""
    for index, new_item in enumerate(new_items):
        if new_item in items[index:]:
            del items[index : items.index(new_item, index)]
        else:
            items.insert(index, new_item)
    del items[len(new_items) :]


def _convert_scalar(text: str) -> str | bool | int:
    """Return the value that YAML writes as `text` without quotes."""
    if text in ("true", "false"):
        return text == "true"
    return int(text) if text.isascii() and text.isdecimal() and not text.startswith("0") else text
