"""Authenticates each request by its bearer token or session cookie, and rejects cross-site requests."""

import asyncio
import hashlib
import hmac
from http import HTTPStatus
from urllib.parse import parse_qs

from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from ebbtide.adapters.web import login_tokens
from ebbtide.engine.errors import EbbtideError
from ebbtide.engine.service.auth import browser_sessions, users
from ebbtide.engine.service.auth.authorization import Identity, get_local_identity
from ebbtide.engine.service.daemon.config_reloader import ConfigReloader
from ebbtide.engine.service.daemon.supervisor import ShutdownInterruptError
from ebbtide.engine.service.runtime.app_context import AppContext

_LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "[::1]")
_UNAUTHENTICATED_PATHS = ("/health",)
_API_PATH_PREFIXES = ("/api", "/health", "/metrics", "/openapi.json")
_MAX_FORM_CONTENT_LENGTH_DIGITS = 3  # limits the body of an unauthenticated request to 999 bytes
_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; script-src 'self' 'unsafe-inline' 'unsafe-eval'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; font-src 'self' data:; frame-ancestors 'none'; base-uri 'none'; form-action 'self'"
)
_PAGE_SECURITY_HEADERS = [
    (b"content-security-policy", _CONTENT_SECURITY_POLICY.encode()),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
]
_SIGN_IN_FORM_TEMPLATE = """\
<!doctype html><html lang="en"><meta charset="utf-8"><title>Sign in · Ebbtide</title>
<meta name="viewport" content="width=device-width, initial-scale=1"><meta name="color-scheme" content="light dark">
<form method="post" action="/signin" style="font: 16px/1.5 system-ui; max-width: 24em; margin: 15vh auto; padding: 1em">
<h1>Ebbtide</h1><p>{}</p><input type="password" name="token" aria-label="Token" placeholder="Token" required autofocus
style="font: inherit"> <button style="font: inherit">Sign in</button></form>"""


def get_app_context(request: HTTPConnection) -> AppContext:
    """Return the application context of the user who was authenticated for `request`."""
    app_context: AppContext = request.scope["app_context"]
    return app_context


def get_session_id(request: HTTPConnection) -> str | None:
    """Return the browser session that authenticated `request`, or None if a bearer token did."""
    return request.scope.get("session_id")


class AuthMiddleware:
    """The root ASGI application. It authenticates each request, and dispatches it to `api_app` or `pages_app`."""

    def __init__(self, api_app: ASGIApp, pages_app: ASGIApp, config_reloader: ConfigReloader, owner_token: str) -> None:
        self._api_app = api_app
        self._pages_app = pages_app
        self._config_reloader = config_reloader
        self._owner_token = owner_token
        self._owner_identity = get_local_identity()
        # The name is specific to this daemon, because browsers share cookies among ports and several daemons may run.
        token_digest = hashlib.sha256(owner_token.encode()).hexdigest()
        self._cookie_name = f"ebbtide-{token_digest[:8]}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app_context = self._config_reloader.reload_if_changed()
        try:
            early_response = await self._authenticate_request(scope, receive, app_context)
        except EbbtideError:
            early_response = _create_error_response(
                HTTPStatus.SERVICE_UNAVAILABLE, "token verification is unavailable; retry later"
            )

        is_api_request = _is_api_request(scope)
        app: ASGIApp
        if early_response is None:
            app = self._api_app if is_api_request else self._pages_app
        elif scope["type"] == "http":
            app = early_response
        else:
            app = WebSocketClose(WS_1008_POLICY_VIOLATION)

        try:
            await app(scope, receive, send if is_api_request else _wrap_with_security_headers(send))
        except ShutdownInterruptError:
            response = _create_error_response(HTTPStatus.SERVICE_UNAVAILABLE, "the daemon is shutting down")
            await response(scope, receive, send)

    async def _authenticate_request(self, scope: Scope, receive: Receive, app_context: AppContext) -> Response | None:
        """Store the user's application context in `scope`, and correct its scheme if it came through the proxy.

        Returns:
            None if the request may proceed. Otherwise the response to send: a rejection, the sign-in form or a
            redirect.
        """
        is_public_host = _is_public_host(_get_host(scope), app_context.config_file.config.public_url)
        if is_public_host:
            scope["scheme"] = "https" if scope["type"] == "http" else "wss"
        if rejection := _check_host_and_origin(scope, is_public_host):
            return rejection

        if not _is_api_request(scope):
            identity_or_response = await self._authenticate_page_request(scope, receive)
        elif scope["path"] in _UNAUTHENTICATED_PATHS:
            return None
        else:
            identity_or_response = await self._authenticate_api_request(scope)

        if isinstance(identity_or_response, Response):
            return identity_or_response
        scope["app_context"] = app_context.copy_with_identity(identity_or_response)
        return None

    async def _authenticate_api_request(self, scope: Scope) -> Identity | Response:
        if identity := await self._authenticate_bearer_header(scope):
            return identity
        detail = "Authorization: send 'Bearer' and your token, or the text of the file 'token' in the state directory"
        return JSONResponse({"detail": detail}, HTTPStatus.UNAUTHORIZED, {"WWW-Authenticate": "Bearer"})

    async def _authenticate_page_request(self, scope: Scope, receive: Receive) -> Identity | Response:
        """Return the user of a request for a page, or the response to send instead. Handle sign-in and sign-out."""
        request = HTTPConnection(scope)
        # The cookie's SameSite attribute is not enough, because another port of this machine counts as the same site.
        if request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            return PlainTextResponse(
                "Requests from other sites are refused. Paste the link into the address bar.", HTTPStatus.FORBIDDEN
            )

        cookie = request.cookies.get(self._cookie_name, "")
        session_id = login_tokens.get_subject(self._owner_token, login_tokens.COOKIE_PURPOSE, cookie)
        is_sign_in = scope["path"] == "/signin"
        if scope["path"] == "/signout":
            return await self._sign_out(session_id)
        if is_sign_in and scope.get("method") == "POST":
            return await self._handle_sign_in_form(Request(scope, receive), session_id)
        if is_sign_in and self._has_valid_link_key(request):
            return await self._sign_in(request, self._owner_identity, session_id)

        identity = await self._authenticate_session(session_id)
        if identity:
            scope["session_id"] = session_id
        else:
            identity = await self._authenticate_bearer_header(scope)
        if not identity:
            return _create_sign_in_form(
                "Paste your token, or run this as the user who runs the daemon: <code>ebbtide serve --open</code>."
            )
        return _create_redirect_to_overview() if is_sign_in else identity

    def _has_valid_link_key(self, request: HTTPConnection) -> bool:
        link_key = request.query_params.get("key", "")
        return login_tokens.get_subject(self._owner_token, login_tokens.LINK_PURPOSE, link_key) is not None

    async def _handle_sign_in_form(self, request: Request, previous_session_id: str | None) -> Response:
        body = await _read_form_body(request)
        form_values = parse_qs(body.decode("latin-1"))
        token = form_values.get("token", [""])[0]
        if identity := await self._authenticate_token(token):
            return await self._sign_in(request, identity, previous_session_id)
        return _create_sign_in_form("That token is invalid or has been revoked.")

    async def _sign_in(self, request: HTTPConnection, identity: Identity, previous_session_id: str | None) -> Response:
        """Start a session for `identity`, replacing `previous_session_id`. Return a redirect that sets its cookie."""
        lifetime_seconds = login_tokens.LIFETIME_SECONDS_BY_PURPOSE[login_tokens.COOKIE_PURPOSE]
        app_context = self._config_reloader.reload_if_changed()
        session_id = await asyncio.to_thread(
            browser_sessions.start_browser_session, app_context, identity, lifetime_seconds, previous_session_id
        )
        response = _create_redirect_to_overview()
        response.set_cookie(
            self._cookie_name,
            login_tokens.issue_signed_value(self._owner_token, login_tokens.COOKIE_PURPOSE, session_id),
            max_age=lifetime_seconds,
            secure=request.url.is_secure,
            httponly=True,
            samesite="strict",
        )
        return response

    async def _sign_out(self, session_id: str | None) -> Response:
        """End the session `session_id`, if there is one. Return a redirect that deletes the cookie."""
        if session_id:
            app_context = self._config_reloader.reload_if_changed()
            await asyncio.to_thread(browser_sessions.end_browser_session, app_context, session_id)
        response = _create_redirect_to_overview()
        response.delete_cookie(self._cookie_name)
        return response

    async def _authenticate_session(self, session_id: str | None) -> Identity | None:
        if not session_id:
            return None
        app_context = self._config_reloader.reload_if_changed()
        return await asyncio.to_thread(browser_sessions.get_session_identity, app_context, session_id)

    async def _authenticate_bearer_header(self, scope: Scope) -> Identity | None:
        authorization = dict(scope["headers"]).get(b"authorization", b"")
        scheme, _, token = authorization.partition(b" ")
        if scheme.lower() != b"bearer":
            return None
        return await self._authenticate_token(token.decode("latin-1"))

    async def _authenticate_token(self, raw_token: str) -> Identity | None:
        """Return the holder of `raw_token`, or None if it is neither the owner's token nor a valid user token."""
        token = raw_token.strip()
        if hmac.compare_digest(token.encode(), self._owner_token.encode()):
            return self._owner_identity
        app_context = self._config_reloader.reload_if_changed()
        return await asyncio.to_thread(users.authenticate_token, app_context, token)


def _is_api_request(scope: Scope) -> bool:
    path: str = scope.get("path", "")
    return scope["type"] == "http" and path.startswith(_API_PATH_PREFIXES)


def _get_host(scope: Scope) -> str:
    """Return the header `Host` in lower case, with its port if it has one."""
    host: bytes = dict(scope["headers"]).get(b"host", b"")
    return host.decode("latin-1").lower()


def _is_public_host(host: str, public_url: str | None) -> bool:
    """Return whether `host` is the host and port of the setting `public_url`."""
    if not public_url:
        return False
    public_origin = public_url.lower().rstrip("/").removesuffix(":443")
    return f"https://{host}".removesuffix(":443") == public_origin


def _is_loopback_host(host: str) -> bool:
    name, _, port = host.rpartition(":")
    host_name = name if port.isdecimal() else host
    return host_name in _LOOPBACK_HOSTS


def _check_host_and_origin(scope: Scope, is_public_host: bool) -> Response | None:
    """Return a rejection if the header `Host` or `Origin` names another site, or else None."""
    host = _get_host(scope)
    # This prevents DNS rebinding, in which another site makes its own name resolve to 127.0.0.1.
    if not is_public_host and not _is_loopback_host(host):
        return _create_error_response(
            HTTPStatus.FORBIDDEN, "Host: only 127.0.0.1, localhost and the host of 'public_url' are served"
        )
    origin = dict(scope["headers"]).get(b"origin")
    expected_origin = f"https://{host}" if is_public_host else f"http://{host}"
    if origin is not None and origin.decode("latin-1").lower() != expected_origin:
        return _create_error_response(HTTPStatus.FORBIDDEN, "Origin: requests from other sites are refused")
    return None


async def _read_form_body(request: Request) -> bytes:
    """Return the body of `request`, or no bytes if its `Content-Length` is missing or too large for a sign-in form."""
    content_length = request.headers.get("content-length", "")
    if content_length.isdecimal() and len(content_length) <= _MAX_FORM_CONTENT_LENGTH_DIGITS:
        return await request.body()
    return b""


def _wrap_with_security_headers(send: Send) -> Send:
    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            message = {**message, "headers": [*message["headers"], *_PAGE_SECURITY_HEADERS]}
        await send(message)

    return send_with_headers


def _create_sign_in_form(message_html: str) -> Response:
    return HTMLResponse(_SIGN_IN_FORM_TEMPLATE.format(message_html), HTTPStatus.UNAUTHORIZED)


def _create_redirect_to_overview() -> Response:
    return RedirectResponse("/", HTTPStatus.SEE_OTHER)


def _create_error_response(status: HTTPStatus, detail: str) -> Response:
    return JSONResponse({"detail": detail}, status)
