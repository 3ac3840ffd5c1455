"""Queries the daemon on this machine, which answers faster than a command can load the engine."""

from collections.abc import Mapping
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import urlencode, urlsplit

from ebbtide.engine import json_codec, state_files


def query_daemon(path: str, parameters: Mapping[str, object]) -> Any:
    """Return the JSON response to a GET request, or None if no daemon runs or it does not answer with status 200.

    Parameters that are None are omitted.
    """
    state_path = state_files.get_default_state_directory()
    with suppress(OSError, HTTPException):
        if url := state_files.find_daemon_url(state_path):
            token = (state_path / state_files.TOKEN_FILE_NAME).read_text("latin-1").strip()
            query = urlencode(
                {name: value for name, value in parameters.items() if value is not None}, errors="surrogateescape"
            )
            with closing(HTTPConnection(urlsplit(url).netloc)) as connection:
                connection.request("GET", f"{path}?{query}", headers={"Authorization": f"Bearer {token}"})
                response = connection.getresponse()
                if response.status == HTTPStatus.OK:
                    return json_codec.decode_json(response.read())
    return None
