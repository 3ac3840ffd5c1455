"""Helpers for all routes: query validation, authorization, a concurrency limit and JSON responses."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable
from functools import cache
from urllib.parse import parse_qsl

from fastapi import Depends, FastAPI, Request, Response

from ebbtide.adapters.web.app_state import get_daemon
from ebbtide.adapters.web.auth_middleware import get_app_context
from ebbtide.engine import json_codec
from ebbtide.engine.database_errors import SpaceLockedError
from ebbtide.engine.errors import BadInput, format_unknown_name
from ebbtide.engine.service.daemon.supervisor import SpaceSupervisor
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.config_schema import Role

_MAX_CONCURRENT_LONG_REQUESTS = 16
_NON_QUERY_PARAMETERS = ("request", "body", "last_event_id")


class JsonResponse(Response):
    """A JSON response that, unlike Starlette's, can encode IDs that are not valid UTF-8."""

    media_type = "application/json"

    def render(self, content: object) -> bytes:
        return json_codec.encode_json(content)


def authorize_request(request: Request, space_name: str | None, role: Role = "viewer") -> AppContext:
    """Validate the query of `request`, require `role` in `space_name`, and return the user's application context.

    Raises:
        BadInput: The query has an unknown parameter, or repeats one that takes a single value.
        PermissionDeniedError: The user lacks `role`.
    """
    _validate_query(request)
    app_context = get_app_context(request)
    app_context.access_control.require_role(role, space_name)
    return app_context


def get_authorized_supervisor(request: Request, space_name: str, role: Role = "viewer") -> SpaceSupervisor:
    """Call `authorize_request`, and return the supervisor of `space_name`, which is created if necessary."""
    app_context = authorize_request(request, space_name, role)
    return get_daemon(request.app).get_or_create_supervisor(space_name, app_context)


def get_raw_query_values(request: Request, name: str) -> list[str]:
    """Return the values of the query parameter `name`, decoded as `os` decodes file names that are not UTF-8."""
    query_string = request.scope["query_string"].decode("latin-1")
    pairs = parse_qsl(query_string, keep_blank_values=True, errors="surrogateescape")
    return [value for key, value in pairs if key == name]


def _validate_query(request: Request) -> None:
    """Reject unknown and repeated parameters. Otherwise a misspelt filter or space would be silently ignored."""
    query = request.query_params
    is_repeatable_by_name = _inspect_query_parameters(request.scope["endpoint"])
    for name in query:
        if name not in is_repeatable_by_name:
            raise BadInput(f"{name}: {format_unknown_name('parameter', name, is_repeatable_by_name)}")
    has_repeated_parameter = len(query.multi_items()) > len(query)
    if has_repeated_parameter:
        for name in query:
            if not is_repeatable_by_name[name] and len(query.getlist(name)) > 1:
                raise BadInput(f"{name}: takes a single value")


@cache
def _inspect_query_parameters(endpoint: Callable[..., object]) -> dict[str, bool]:
    """Map each query parameter of `endpoint` to whether it may be repeated, which a default of `[]` indicates."""
    return {
        name: parameter.default == []
        for name, parameter in inspect.signature(endpoint).parameters.items()
        if name not in _NON_QUERY_PARAMETERS
    }


def attach_long_request_semaphore(app: FastAPI) -> None:
    """Prepare `app` for routes that depend on `LONG_REQUEST_LIMIT`."""
    app.state.long_request_semaphore = asyncio.Semaphore(_MAX_CONCURRENT_LONG_REQUESTS)


async def _limit_long_requests(request: Request) -> AsyncIterator[None]:
    """Limit the number of concurrent long-running requests, so that threads remain for queries and posted records."""
    semaphore: asyncio.Semaphore = request.app.state.long_request_semaphore
    if semaphore.locked():
        raise SpaceLockedError(
            f"{_MAX_CONCURRENT_LONG_REQUESTS} long-running requests are already in progress; nothing was done"
        )
    async with semaphore:
        yield


LONG_REQUEST_LIMIT = Depends(_limit_long_requests)
