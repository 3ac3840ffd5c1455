"""Formats settings for `config`."""

from ebbtide.adapters.cli.output.tables import format_table
from ebbtide.engine.lint.findings import format_flow_yaml
from ebbtide.engine.service.admin.setting_editor import Setting


def serialize_setting(setting: Setting) -> dict[str, object]:
    return {"space": setting.space_name, "key": setting.key, "value": setting.value, "default": setting.is_default}


def format_setting_items(setting: Setting) -> list[str]:
    """Return the value of `setting` with one line for each item of a list. An unset value has no lines."""
    if setting.value is None:
        return []
    items = setting.value if isinstance(setting.value, list) else [setting.value]
    return [item if isinstance(item, str) else format_flow_yaml(item) for item in items]


def format_setting_value(setting: Setting) -> str:
    return ", ".join(format_setting_items(setting)) or "none"


def format_setting_table(settings: list[Setting]) -> list[str]:
    table = [
        (setting.key, "default" if setting.is_default else "", format_setting_value(setting)) for setting in settings
    ]
    return format_table(table, "<<<", indent="")
