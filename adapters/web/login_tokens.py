"""Signs and verifies sign-in links and session cookies.

A signed value has the form `EXPIRY.SUBJECT.SIGNATURE`. The signing key is the token of the daemon's owner.
"""

import hmac
import time

# The purpose is part of the signed message, so that a link is not valid as a cookie, or the reverse.
LINK_PURPOSE = "link"
COOKIE_PURPOSE = "cookie"
LIFETIME_SECONDS_BY_PURPOSE = {LINK_PURPOSE: 3600, COOKIE_PURPOSE: 30 * 86400}

_SIGNATURE_HEX_DIGITS = 40


def issue_signed_value(key: str, purpose: str, subject: str = "") -> str:
    """Return a value that is signed with `key` and expires after the lifetime of `purpose`.

    The `subject` of a cookie is its session ID. A link has none.
    """
    expiry_time = int(time.time()) + LIFETIME_SECONDS_BY_PURPOSE[purpose]
    claim = f"{expiry_time}.{subject}"
    return f"{claim}.{_compute_signature(key, purpose, claim)}"


def get_subject(key: str, purpose: str, signed_value: str) -> str | None:
    """Return the subject of `signed_value`, or None if it has expired or was not signed with `key` for `purpose`."""
    if not signed_value.isascii():  # `compare_digest` raises on other strings
        return None
    claim, _, signature = signed_value.rpartition(".")
    if not hmac.compare_digest(signature, _compute_signature(key, purpose, claim)):
        return None
    expiry_time, _, subject = claim.partition(".")
    return subject if time.time() < int(expiry_time) else None


def create_sign_in_link(url: str, key: str) -> str:
    """Return a link that signs a browser in to the daemon at `url` as its owner."""
    return f"{url}/signin?key={issue_signed_value(key, LINK_PURPOSE)}"


def _compute_signature(key: str, purpose: str, claim: str) -> str:
    message = f"{purpose} {claim}".encode()
    return hmac.new(key.encode("latin-1"), message, "sha256").hexdigest()[:_SIGNATURE_HEX_DIGITS]
