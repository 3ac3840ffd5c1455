"""Opens the photo service for a command."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ebbtide.adapters.cli.invocation import Invocation
from ebbtide.adapters.photos import enricher
from ebbtide.engine.errors import OperationRejectedError

if TYPE_CHECKING:
    from ebbtide.adapters.photos.service import PhotoService


@contextmanager
def open_service(invocation: Invocation) -> Iterator[PhotoService]:
    """Open the photo service. Raise `OperationRejectedError` if the `photos` extra is not installed."""
    if not enricher.is_installed():
        raise OperationRejectedError(f"this {enricher.MISSING_EXTRA_MESSAGE}")
    from ebbtide.adapters.photos.service import open_photo_service

    with open_photo_service(invocation.create_app_context()) as service:
        yield service
