"""Starts, checks and ends browser sessions. They are stored, so they are valid across restarts and daemons."""

import secrets
import time

from ebbtide.engine.errors import PermissionDeniedError
from ebbtide.engine.service.auth import users
from ebbtide.engine.service.auth.authorization import Identity, get_local_identity
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.store import browser_sessions

_SESSION_ID_BYTES = 16


def start_browser_session(
    app_context: AppContext, identity: Identity, lifetime_seconds: float, previous_id: str | None
) -> str:
    """Return the ID of a session for `identity`. `previous_id` is the session that the browser already has, if any.

    A browser has one session, so that signing out reaches all its tabs: an active previous session is extended if it
    belongs to the same token, and is ended otherwise.
    """
    now = time.time()
    session_id = secrets.token_hex(_SESSION_ID_BYTES)
    with app_context.get_shared_database().unlocked_transaction() as connection:
        browser_sessions.delete_expired_sessions(connection, now)
        if previous_id and browser_sessions.get_token_name(connection, previous_id, now) == identity.token_name:
            session_id = previous_id
        elif previous_id:
            browser_sessions.delete_session(connection, previous_id)
        browser_sessions.save_session(connection, session_id, identity.token_name, now + lifetime_seconds)
    return session_id


def end_browser_session(app_context: AppContext, session_id: str) -> None:
    with app_context.get_shared_database().unlocked_transaction() as connection:
        browser_sessions.delete_session(connection, session_id)


def get_session_identity(app_context: AppContext, session_id: str) -> Identity | None:
    """Return who is signed in with `session_id`, or None if the session has ended or its token is revoked."""
    token_name = _get_token_name(app_context, session_id)
    if token_name is None:
        return None
    return users.find_identity_by_token_name(app_context, token_name) if token_name else get_local_identity()


def require_browser_session(app_context: AppContext, session_id: str) -> None:
    """Raise `PermissionDeniedError` if `session_id` has ended or expired."""
    if _get_token_name(app_context, session_id) is None:
        raise PermissionDeniedError("you are signed out, so nothing was done; reload this page to sign in")


def _get_token_name(app_context: AppContext, session_id: str) -> str | None:
    with app_context.get_shared_database().read_transaction() as connection:
        return browser_sessions.get_token_name(connection, session_id, time.time())
