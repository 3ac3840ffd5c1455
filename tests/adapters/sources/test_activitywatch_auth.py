"""Tests the source `activitywatch` against a server that requires an API key."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

API_KEY = "s3cret/key"


class AuthenticatingHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.authorizations.append(self.headers["Authorization"])
        is_authorized = self.headers["Authorization"] == f"Bearer {API_KEY}"
        self.send_response(200 if is_authorized else 401)
        self.end_headers()
        self.wfile.write(b"[]" if "/events" in self.path else b'{"vim": {"type": "app.editor.activity"}}')

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), AuthenticatingHandler) as server:
        server.authorizations = []
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        yield server
        server.shutdown()


def write_server_config(home_directory, port):
    path = home_directory / ".config/activitywatch/aw-server-rust/config.toml"
    path.parent.mkdir(parents=True)
    path.write_text(f'port = {port}\n[auth]\napi_key = "{API_KEY}"\n')


def test_key_from_local_server_config(server, home_directory, read_sources):
    write_server_config(home_directory, server.server_port)
    read_sources("activitywatch", f"http://127.0.0.1:{server.server_port}")
    assert set(server.authorizations) == {f"Bearer {API_KEY}"}


def test_local_key_is_not_sent_to_another_port(server, home_directory, cli):
    write_server_config(home_directory, server.server_port + 1)
    result = cli("sources", "add", "activitywatch", f"http://127.0.0.1:{server.server_port}", expect=2)
    assert "requires an API key" in result.stderr
    assert server.authorizations == [None]


def test_key_from_url_is_sent_and_masked(server, read_sources, cli):
    read_sources("activitywatch", f"http://:s3cret%2Fkey@127.0.0.1:{server.server_port}")
    assert set(server.authorizations) == {f"Bearer {API_KEY}"}
    assert "s3cret" not in cli("sources", "list").stdout


def test_rejected_key_is_reported_and_masked(server, cli):
    result = cli("sources", "add", "activitywatch", f"http://:outdated@127.0.0.1:{server.server_port}", expect=2)
    assert "rejected the API key" in result.stderr
    assert "outdated" not in result.stderr
