"""Removes the passwords in URLs from text that is shown or logged."""

import re

_PASSWORD_PATTERN = re.compile(
    r"(?P<user_prefix>://[^:/@\s]*:)"
    r"(?!\d+(?:[/,\s]|$))"  # a port number is not a password
    r"[^@\n]*@(?:[^@\s/]*@)*"  # the password may itself contain "@"
    r"|(?P<parameter_prefix>(?:password|passwd|pwd)=)[^&\s]*",
    re.IGNORECASE,
)


def redact_passwords(text: str) -> str:
    """Return `text` with "***" for each password in the user information or query of a URL."""
    return _PASSWORD_PATTERN.sub(_redact_match, text)


def _redact_match(match: re.Match[str]) -> str:
    if match["user_prefix"]:
        return f"{match['user_prefix']}***@"
    return f"{match['parameter_prefix']}***"
