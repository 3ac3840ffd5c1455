"""Checks that the settings of a space compile, and remembers a success until one of their files changes.

Compiling the rules would take a sixth of the time of `status`, which monitoring may run every minute.
"""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ebbtide.engine.errors import BadInput, get_first_line
from ebbtide.engine.policy import compiler
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.session import PlanOptions, load_space_settings
from ebbtide.engine.yaml_file import YamlFile

SETTINGS_CHECKS_DIRECTORY_NAME = "settings-checks"


def find_settings_error(app_context: AppContext, space_name: str) -> str | None:
    """Return the first line of the error that loading the settings of `space_name` raises, or None if there is none."""
    record_path = app_context.state_directory.path / SETTINGS_CHECKS_DIRECTORY_NAME / f"{space_name}.json"
    with suppress(OSError, ValueError, BadInput):  # a missing or damaged record, or a missing file
        stored_digest, *paths = json.loads(record_path.read_bytes())
        texts = [YamlFile.read_text(Path(path)) for path in paths]
        if stored_digest == _compute_input_digest(app_context, space_name, texts):
            return None
    try:
        text_by_path = load_space_settings(app_context, space_name, PlanOptions()).snapshot.texts
    except BadInput as error:
        return get_first_line(error)
    with suppress(OSError):  # the record only saves time
        record_path.parent.mkdir(exist_ok=True)
        digest = _compute_input_digest(app_context, space_name, text_by_path.values())
        record_path.write_text(json.dumps([digest, *text_by_path]))
    return None


def _compute_input_digest(app_context: AppContext, space_name: str, file_texts: Iterable[str]) -> str:
    """Return a digest of `file_texts`, of the settings that select those files, and of the installed compiler."""
    space_config = app_context.get_space_config(space_name)
    inputs = [
        space_config.scenario,
        space_config.strategy,
        app_context.list_space_rule_sets(space_name),
        app_context.state_directory.find_override_file("names"),
        Path(compiler.__file__).stat().st_ctime_ns,
        *file_texts,
    ]
    return hashlib.sha256(ascii(inputs).encode()).hexdigest()
