"""Maps errors to HTTP responses, and describes those responses for the OpenAPI document."""

from http import HTTPStatus
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError

from ebbtide.adapters.advice import format_remote_error
from ebbtide.adapters.web.api import schemas
from ebbtide.adapters.web.api.dependencies import JsonResponse
from ebbtide.engine.database_errors import DatabaseUnreachableError, SpaceLockedError
from ebbtide.engine.errors import BadInput, EbbtideError, FaultyFile, NotFoundError, PermissionDeniedError

MAX_BODY_BYTES = 16_000_000
ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    400: {"model": schemas.Fault, "description": "The body cannot be parsed."},
    401: {"model": schemas.Fault, "description": "The token is missing or invalid."},
    403: {"model": schemas.Fault, "description": "The role is insufficient, or the Host or Origin is not allowed."},
    404: {"model": schemas.Fault, "description": "The space or the id does not exist."},
    409: {"model": schemas.Fault, "description": "The request is valid, but the operation was rejected."},
    422: {"model": schemas.Fault, "description": "The request is invalid, and nothing was stored."},
    503: {"model": schemas.Fault, "description": "The space is locked, or the store is unreachable; retry later."},
    413: {"description": f"The body is longer than {MAX_BODY_BYTES:,} bytes."},
}

_MAX_DETAIL_LENGTH = 2000
_MAX_REPORTED_VALIDATION_ERRORS = 10
_RETRY_AFTER_SECONDS = 5


async def handle_ebbtide_error(_request: Request, error: EbbtideError) -> Response:
    match error:
        case SpaceLockedError():
            return _create_retry_response(str(error))
        case DatabaseUnreachableError():
            return _create_retry_response("the store cannot be reached")
        case NotFoundError():
            return _create_error_response(HTTPStatus.NOT_FOUND, f"space: {error}")
        case PermissionDeniedError():
            return _create_error_response(HTTPStatus.FORBIDDEN, str(error))
        case BadInput() if not isinstance(error, FaultyFile):  # an invalid file on the server is not the client's error
            return _create_error_response(HTTPStatus.UNPROCESSABLE_CONTENT, format_remote_error(error))
        case _:
            return _create_error_response(HTTPStatus.CONFLICT, format_remote_error(error))


async def handle_validation_error(_request: Request, error: RequestValidationError) -> Response:
    field_errors = error.errors()[:_MAX_REPORTED_VALIDATION_ERRORS]
    messages = [f"{_format_field_path(field_error['loc'])}: {field_error['msg']}" for field_error in field_errors]
    return JsonResponse({"detail": "; ".join(messages)}, HTTPStatus.UNPROCESSABLE_CONTENT)


def _format_field_path(location: tuple[str | int, ...]) -> str:
    """Format a pydantic error location: `("body", "yes", 0)` as `yes[0]`, and one without a field name as `body`."""
    has_field_name = len(location) > 1 and isinstance(location[1], str)
    segments = location[1:] if has_field_name else location[:1]
    path = "".join(f"[{segment}]" if isinstance(segment, int) else f".{segment}" for segment in segments)
    return path.removeprefix(".")


def _create_error_response(status: HTTPStatus, detail: str) -> Response:
    return JsonResponse({"detail": detail[:_MAX_DETAIL_LENGTH]}, status)


def _create_retry_response(detail: str) -> Response:
    return JsonResponse({"detail": detail}, HTTPStatus.SERVICE_UNAVAILABLE, {"Retry-After": str(_RETRY_AFTER_SECONDS)})
