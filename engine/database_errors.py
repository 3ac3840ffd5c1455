"""Defines the errors that the store raises and that the services and adapters handle."""

from ebbtide.engine.errors import OperationRejectedError


class SpaceLockedError(OperationRejectedError):
    """Another run holds the space's lock. The operation can be retried later."""


class CorruptDatabaseError(OperationRejectedError):
    """The database file, or a record in it, cannot be read."""


class DatabaseUnreachableError(OperationRejectedError):
    """The database server is down, or the connection was lost."""
