"""Stores the sessions of signed-in browsers. A session ID is not a credential: a cookie also needs a signature."""

from sqlalchemy import Connection

from ebbtide.engine.store import sql, tables


def save_session(connection: Connection, session_id: str, token_name: str, expires: float) -> None:
    """Save a session that is valid until the Unix time `expires`. `token_name` is empty for the owner's token."""
    row = {"id": session_id, "token_name": token_name, "expires": expires}
    sql.upsert_row(connection, tables.browser_sessions, row)


def get_token_name(connection: Connection, session_id: str, now: float) -> str | None:
    """Return the name of the token that started `session_id`, or None if the session has ended or expired."""
    query = "SELECT token_name FROM browser_sessions WHERE id = ? AND expires > ?"
    token_name: str | None = sql.fetch_scalar(connection, query, session_id, now)
    return token_name


def delete_session(connection: Connection, session_id: str) -> None:
    sql.execute_statement(connection, "DELETE FROM browser_sessions WHERE id = ?", session_id)


def delete_expired_sessions(connection: Connection, now: float) -> None:
    sql.execute_statement(connection, "DELETE FROM browser_sessions WHERE expires <= ?", now)
