"""Users, tokens, roles, browser sessions and the audit log."""
