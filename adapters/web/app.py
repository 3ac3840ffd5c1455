"""Assembles the ASGI application from the API's routes, the pages and the authentication middleware."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.types import ASGIApp

from ebbtide.adapters.web import metrics
from ebbtide.adapters.web.api import admin_routes, document_routes, schemas
from ebbtide.adapters.web.api.dependencies import attach_long_request_semaphore
from ebbtide.adapters.web.api.errors import (
    ERROR_RESPONSES,
    MAX_BODY_BYTES,
    handle_ebbtide_error,
    handle_validation_error,
)
from ebbtide.adapters.web.app_state import attach_daemon
from ebbtide.adapters.web.auth_middleware import AuthMiddleware, get_app_context
from ebbtide.engine.errors import EbbtideError
from ebbtide.engine.service.daemon.lifecycle import Daemon


class _BearerTokenApi(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Return the OpenAPI document with the bearer scheme, which `AuthMiddleware` enforces and no route declares."""
        document = super().openapi()
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
        return document


def create_app(daemon: Daemon, owner_token: str, pages_app: ASGIApp) -> AuthMiddleware:
    """Return the application that serves the REST API of `daemon`, and passes all other paths to `pages_app`."""
    return AuthMiddleware(
        api_app=_create_api_app(daemon),
        pages_app=pages_app,
        config_reloader=daemon.config_reloader,
        owner_token=owner_token,
    )


def _create_api_app(daemon: Daemon) -> FastAPI:
    app = _BearerTokenApi(
        title="Ebbtide",
        version=version("ebbtide"),
        # Both documentation pages are disabled, because they load scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        max_body_size=MAX_BODY_BYTES,
        strict_content_type=False,  # `AuthMiddleware` rejects cross-site requests, and `curl -d` should work
        exception_handlers={EbbtideError: handle_ebbtide_error, RequestValidationError: handle_validation_error},
        generate_unique_id_function=lambda route: route.name,  # route names are the public operation IDs
    )
    attach_daemon(app, daemon)
    attach_long_request_semaphore(app)
    registry = metrics.create_registry(daemon)

    @app.get("/health", name="health", openapi_extra={"security": []})
    async def get_health() -> dict[str, str]:
        """Report that the daemon is running. The response reveals nothing else."""
        return {"status": "ok"}

    metrics_responses = schemas.describe_success_response({}, "text/plain") | ERROR_RESPONSES

    @app.get("/metrics", name="metrics", response_class=Response, responses=metrics_responses)
    def read_metrics(request: Request) -> Response:
        """Return the metrics for Prometheus. They cover every space, so the role `admin` is required."""
        get_app_context(request).access_control.require_role("admin")
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    app.include_router(document_routes.router, responses=ERROR_RESPONSES)
    app.include_router(admin_routes.router, responses=ERROR_RESPONSES)
    return app
