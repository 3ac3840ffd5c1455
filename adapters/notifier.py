"""Sends desktop notifications through notify-send."""

import html
import subprocess

_TIMEOUT_SECONDS = 10


def send_desktop_notification(title: str, text: str) -> bool:
    """Show a notification, and return whether that succeeded."""
    # Notification servers interpret markup in the body, and notify-send interprets backslash escapes.
    escaped_text = html.escape(text, quote=False).replace("\\", "\\\\")
    command = ["notify-send", "--app-name=Ebbtide", "--", title, escaped_text]
    try:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_SECONDS)
    except OSError, subprocess.TimeoutExpired:
        return False
    return result.returncode == 0
