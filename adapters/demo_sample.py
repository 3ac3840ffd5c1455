"""Creates the sample files of `ebbtide demo`, and a space for them."""

import mailbox
import os
import re
import time
from email.message import EmailMessage
from email.utils import formatdate
from pathlib import Path
from typing import Any

from ebbtide.adapters.advice import format_notice
from ebbtide.engine.errors import BadInput
from ebbtide.engine.service.admin.spaces import add_source, add_space
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.settings import SCENARIOS_DIRECTORY
from ebbtide.engine.space.schema import SECONDS_PER_DAY
from ebbtide.engine.yaml_file import YamlFile

_MARKER_FILE_NAME = ".ebbtide-demo"
_BYTES_PER_KILOBYTE = 1000
# In a sample text, `<-30d %Y>` stands for the time 30 days ago, formatted with `%Y`.
_DATE_PLACEHOLDER_PATTERN = re.compile(r"<(?P<offset_days>-?\d+)d (?P<format>[^>]+)>")


def set_up_sample(scenario: str, raw_directory: str | None, space_name: str | None) -> tuple[str, str]:
    """Create the sample of `scenario` and its space unless they exist. Return the space's name and the directory."""
    app_context = AppContext(format_notice=format_notice)
    name_suffix = "" if scenario == "desktop" else f"-{scenario}"
    directory = Path(raw_directory or f"~/Ebbtide/Demo{name_suffix}").expanduser().resolve()
    sample = YamlFile.from_path(SCENARIOS_DIRECTORY / f"samples/{scenario}.yaml").data
    if not (directory / _MARKER_FILE_NAME).exists():
        _create_sample(sample, directory)

    config_file = app_context.config_file
    space_name = space_name or config_file.find_owning_space(str(directory)) or f"demo{name_suffix}"
    if space_name not in config_file.space_configs:
        add_space(app_context, space_name, scenario)
    for kind, relative_path in {"folder": ".", **sample["sources"]}.items():
        if (directory / relative_path).exists():
            add_source(app_context, space_name, kind, str(directory / relative_path))

    return space_name, str(directory)


def _create_sample(sample: dict[str, Any], directory: Path) -> None:
    """Write the files that `sample` describes into `directory`. Raise `BadInput` if that is not empty."""
    if directory.exists() and any(directory.iterdir()):
        raise BadInput(f"{directory} is not empty; name a new directory for the sample")
    for relative_path in (*sample["files"], *sample["mail"], *sample["texts"]):
        (directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
    for relative_path, (size_kilobytes, _, *flags) in sample["files"].items():
        with (directory / relative_path).open("xb") as file:
            # Without " (1)", a duplicate download has the same content as its original.
            file.write(f"A sample for Ebbtide: {os.path.basename(relative_path).replace(' (1)', '')}\n".encode())
            size_bytes = int(size_kilobytes) * _BYTES_PER_KILOBYTE
            if "allocated" in flags:
                file.write(bytes(size_bytes - file.tell()))
            file.truncate(size_bytes)
    for relative_path, message_specs in sample["mail"].items():
        mbox = mailbox.mbox(directory / relative_path)
        for message_spec in message_specs:
            mbox.add(_build_message(message_spec, directory))
        mbox.close()
    for relative_path, template in sample["texts"].items():
        text = _DATE_PLACEHOLDER_PATTERN.sub(_expand_date_placeholder, template)
        (directory / relative_path).write_text(text.replace("<root>", directory.as_uri()), "utf-8")
    # The times are set last, because attaching a file to a message reads it.
    for relative_path, (_, age_days, *_) in sample["files"].items():
        timestamp = _offset_current_time(-float(age_days))
        os.utime(directory / relative_path, (timestamp, timestamp))
    (directory / _MARKER_FILE_NAME).touch()


def _build_message(message_spec: dict[str, str], directory: Path) -> EmailMessage:
    message = EmailMessage()
    message["From"] = message_spec["from"]
    message["To"] = "you@example.org"
    message["Subject"] = message_spec["subject"]
    message["Date"] = formatdate(_offset_current_time(-float(message_spec["days"])))
    message.set_content("A sample for Ebbtide.")
    if "attach" in message_spec:
        attachment = directory / message_spec["attach"]
        message.add_attachment(attachment.read_bytes(), "application", "octet-stream", filename=attachment.name)
    return message


def _expand_date_placeholder(match: re.Match[str]) -> str:
    timestamp = _offset_current_time(float(match["offset_days"]))
    return time.strftime(match["format"], time.gmtime(timestamp))


def _offset_current_time(offset_days: float) -> float:
    return time.time() + offset_days * SECONDS_PER_DAY
