"""Manages users and their tokens, and authenticates tokens."""

import hashlib
import hmac
import re
import secrets
import time
from collections.abc import Sequence
from dataclasses import replace

from ebbtide.engine.errors import BadInput, PermissionDeniedError, format_unknown_name
from ebbtide.engine.service.auth import audit_log
from ebbtide.engine.service.auth.authorization import Identity
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.config_schema import USER_NAME_PATTERN, Role
from ebbtide.engine.store import tokens
from ebbtide.engine.store.tokens import TokenRecord

_TOKEN_NAME_BYTES = 6  # 12 hexadecimal digits
_TOKEN_SECRET_BYTES = 32  # 43 base64 characters
_TOKEN_PATTERN = re.compile(r"(?P<name>[0-9a-f]{12})\.[\w-]{43}", re.ASCII)


def add_or_update_user(
    app_context: AppContext, user_name: str, role: Role | None, groups: Sequence[str], spaces: Sequence[str]
) -> bool:
    """Add or update `user_name` in ebbtide.yaml, and return whether the user is new. Requires an admin.

    An empty `role`, `groups` or `spaces` leaves that setting unchanged. A new user is a viewer by default.
    """
    app_context.access_control.require_role("admin")
    _validate_user_name(app_context, user_name)
    for space_name in spaces:
        app_context.access_control.require_role("admin", space_name)
    is_new = user_name not in app_context.config_file.config.users
    if is_new:
        # A previous user of this name may have been deleted from ebbtide.yaml manually, which revokes no token.
        _mark_tokens_revoked(app_context, list_active_tokens(app_context, user_name))

    user_settings = {"role": role, "groups": list(groups), "spaces": list(spaces)}
    with app_context.edit_config() as document:
        document["users"] = document.get("users") or {}
        user_entries = document["users"]
        user_entries[user_name] = user_entries.get(user_name) or {"role": "viewer"}
        user_entries[user_name].update({key: value for key, value in user_settings.items() if value})

    user_config = app_context.config_file.config.users[user_name]
    permissions = ", ".join([user_config.role, *user_config.grant_descriptions])
    audit_log.record_config_change(app_context, "add" if is_new else "change", f"user {user_name}: {permissions}")
    return is_new


def _validate_user_name(app_context: AppContext, user_name: str) -> None:
    """Raise `BadInput` if `user_name` is malformed, or differs from an existing name only in case."""
    if not USER_NAME_PATTERN.match(user_name):
        raise BadInput(f"invalid user name {user_name!r}; use up to 100 letters, digits and . @ + - _")
    for existing_name in app_context.config_file.config.users:
        if existing_name != user_name and existing_name.lower() == user_name.lower():
            raise BadInput(f"user '{existing_name}' already exists, and differs from '{user_name}' only in case")


def remove_user(app_context: AppContext, user_name: str) -> None:
    """Revoke the tokens of `user_name`, and remove the user from ebbtide.yaml. Requires an admin."""
    app_context.access_control.require_role("admin")
    _require_existing_user(app_context, user_name)
    _mark_tokens_revoked(app_context, list_active_tokens(app_context, user_name))
    with app_context.edit_config() as document:
        del document["users"][user_name]
    audit_log.record_config_change(app_context, "remove", f"user {user_name}")


def issue_token(app_context: AppContext, user_name: str) -> str:
    """Create and return a token for `user_name`. Requires an admin.

    Only a hash is stored, so the token cannot be retrieved later.
    """
    app_context.access_control.require_role("admin")
    _require_existing_user(app_context, user_name)
    token_name = secrets.token_hex(_TOKEN_NAME_BYTES)
    token = f"{token_name}.{secrets.token_urlsafe(_TOKEN_SECRET_BYTES)}"
    with app_context.get_shared_database().unlocked_transaction() as connection:
        record = TokenRecord(name=token_name, user=user_name, sha256=_hash_token(token), created=time.time())
        tokens.save_token(connection, record)
        audit_log.record_action(app_context, connection, "issue", f"token {token_name} of {user_name}")
    return token


def list_active_tokens(app_context: AppContext, user_name: str | None = None) -> list[TokenRecord]:
    """Return the unrevoked tokens of `user_name`, by default of all users. Requires an admin."""
    app_context.access_control.require_role("admin")
    with app_context.get_shared_database().read_transaction() as connection:
        records = tokens.load_tokens(connection)
    return [record for record in records if not record.revoked and user_name in (None, record.user)]


def revoke_tokens(app_context: AppContext, token_or_user_name: str) -> list[TokenRecord]:
    """Revoke one token or all tokens of a user, and return their records. Requires an admin.

    Args:
        app_context: The caller's context.
        token_or_user_name: A whole token, the name of a token, or the name of a user.

    Raises:
        BadInput: No active token matches.
    """
    token_name, _, _ = token_or_user_name.partition(".")
    matching_records = [
        record
        for record in list_active_tokens(app_context)
        if record.user == token_or_user_name or record.name == token_name
    ]
    if not matching_records:
        # The message omits the argument, which may be a secret.
        raise BadInput(Notice("no active token matches that token name or user name", Remedy.LIST_USERS))
    _mark_tokens_revoked(app_context, matching_records)
    return matching_records


def _mark_tokens_revoked(app_context: AppContext, records: list[TokenRecord]) -> None:
    with app_context.get_shared_database().unlocked_transaction() as connection:
        for record in records:
            tokens.save_token(connection, replace(record, revoked=time.time()))
            audit_log.record_action(app_context, connection, "revoke", f"token {record.name} of {record.user}")


def authenticate_token(app_context: AppContext, token: str) -> Identity | None:
    """Return the identity that `token` proves, or None if it is malformed, unknown or no longer valid."""
    match = _TOKEN_PATTERN.fullmatch(token)
    if not match:
        return None
    record = _find_valid_token(app_context, match["name"])
    if not record or not hmac.compare_digest(record.sha256, _hash_token(token)):
        return None
    return Identity(record.user, record.name)


def find_identity_by_token_name(app_context: AppContext, token_name: str) -> Identity | None:
    """Return the identity of the token `token_name`, or None if it is no longer valid.

    No secret is checked, so use this only for a client that has already passed `authenticate_token`.
    """
    record = _find_valid_token(app_context, token_name)
    return Identity(record.user, record.name) if record else None


def create_user_context(app_context: AppContext, identity: Identity) -> AppContext:
    """Return a copy of `app_context` for `identity`, after checking that its token is still valid.

    A connection that outlives the request that authenticated it needs this check.

    Raises:
        PermissionDeniedError: The token has been revoked, or its user removed.
    """
    if identity.token_name and not _find_valid_token(app_context, identity.token_name):
        raise PermissionDeniedError("your token has been revoked")
    return app_context.copy_with_identity(identity)


def _find_valid_token(app_context: AppContext, token_name: str) -> TokenRecord | None:
    """Return the record of `token_name` if the token is not revoked and its user still exists."""
    with app_context.get_shared_database().read_transaction() as connection:
        for record in tokens.load_tokens(connection, token_name):
            if not record.revoked and record.user in app_context.config_file.config.users:
                return record
    return None


def _require_existing_user(app_context: AppContext, user_name: str) -> None:
    user_configs = app_context.config_file.config.users
    if user_name not in user_configs:
        raise BadInput(format_unknown_name("user", user_name, user_configs))


def _hash_token(token: str) -> str:
    """Return the SHA-256 digest of `token`, which has enough entropy to need neither a salt nor a slow hash."""
    return hashlib.sha256(token.encode()).hexdigest()
