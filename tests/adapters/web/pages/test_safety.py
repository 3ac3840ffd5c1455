"""Tests the authentication of the pages, their escaping of user data, and the confinement of thumbnails."""

import re

import httpx
from support.daemon_process import TIMEOUT_SECONDS
from support.filesystem import create_jpeg

from ebbtide.adapters.web import login_tokens

XSS_PAYLOAD = """<img src=x onerror=alert(1)>{{7*7}}"'&"""
SOCKET_PATH_PREFIX = "/_nicegui_ws/socket.io/?EIO=4&transport="
CAN_OPEN_WEBSOCKET_SCRIPT = """url => new Promise(resolve => {
    const socket = new WebSocket(url);
    socket.onopen = () => resolve(true);
    socket.onerror = () => resolve(false);
})"""


def request_statuses(daemon, paths, headers):
    """Return the set of HTTP statuses of GET requests for `paths` that carry no bearer token."""
    with httpx.Client(base_url=daemon.url, timeout=TIMEOUT_SECONDS, trust_env=False) as client:
        return {client.get(path, headers=headers).status_code for path in paths}


def assert_payload_is_escaped(tab):
    assert XSS_PAYLOAD in tab.page.inner_text("main")
    assert tab.page.locator("img[src=x]").count() == 0


def test_pages_and_websocket_require_the_session_cookie(document_tree, open_tab, daemon):
    document_tree.create_file("a.jpg", content=create_jpeg())
    document_tree.configure_space()
    tab = open_tab().open_path("/search")
    content_paths = ["/", "/review", tab.page.get_attribute("img.thumb", "src")]
    protected_paths = [*content_paths, f"{SOCKET_PATH_PREFIX}polling"]
    [cookie] = tab.page.context.cookies()
    assert cookie["httpOnly"]
    assert daemon.token not in cookie["value"]
    valid_headers = {"Cookie": f"{cookie['name']}={cookie['value']}"}
    tampered_headers = {"Cookie": valid_headers["Cookie"][:-1] + "x"}

    assert request_statuses(daemon, content_paths, valid_headers) == {200}
    assert request_statuses(daemon, protected_paths, headers={}) == {401}
    assert request_statuses(daemon, protected_paths, tampered_headers) == {401}
    assert request_statuses(daemon, ["/api/plan"], valid_headers) == {401}
    for cross_site_header in (
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "example.org"},
    ):
        assert request_statuses(daemon, protected_paths, valid_headers | cross_site_header) == {403}
    invalid_sign_in_paths = [f"/signin?key={key}" for key in ("", "9.x", cookie["value"])]
    assert request_statuses(daemon, invalid_sign_in_paths, headers={}) == {401}

    websocket_url = f"{daemon.url.replace('http', 'ws')}{SOCKET_PATH_PREFIX}websocket"
    assert tab.page.evaluate(CAN_OPEN_WEBSOCKET_SCRIPT, websocket_url)
    tab.page.context.clear_cookies()
    assert not tab.page.evaluate(CAN_OPEN_WEBSOCKET_SCRIPT, websocket_url)


def test_sign_in_link_expires_independently_of_cookies(monkeypatch):
    monkeypatch.setitem(login_tokens.LIFETIME_SECONDS_BY_PURPOSE, login_tokens.LINK_PURPOSE, -1)
    link_token = login_tokens.issue_signed_value("key", login_tokens.LINK_PURPOSE)
    cookie_token = login_tokens.issue_signed_value("key", login_tokens.COOKIE_PURPOSE, "ab")
    assert login_tokens.get_subject("key", login_tokens.LINK_PURPOSE, link_token) is None
    assert login_tokens.get_subject("key", login_tokens.COOKIE_PURPOSE, cookie_token) == "ab"


def test_file_names_and_tags_are_escaped(document_tree, write_rules, open_tab, cli, write_file):
    for directory_name in (XSS_PAYLOAD, "plain"):
        unique_content = create_jpeg() + directory_name.encode()
        document_tree.create_file(f"{directory_name}/{XSS_PAYLOAD}.jpg", age_days=900, content=unique_content)
    document_tree.configure_space(rules=[write_rules(("true", {"action": "archive"}))])
    document_tree.create_plan()
    tagged_thing = {"id": str(document_tree / f"plain/{XSS_PAYLOAD}.jpg"), "tags": [XSS_PAYLOAD.replace("'", "")]}
    cli("import", write_file("things.jsonl", [tagged_thing]))

    tab = open_tab()
    for link_name in ("Photos", "Review", "Search"):
        tab.follow_link(link_name)
        assert_payload_is_escaped(tab)
    tab.follow_link(f"{XSS_PAYLOAD}.jpg")
    tab.wait_for_text(XSS_PAYLOAD)

    tab.follow_link("Review")
    tab.click_button("Approve all")
    tab.click_dialog_button("Archive all")
    tab.wait_for_text("Archived 2")
    tab.follow_link("History")
    assert_payload_is_escaped(tab)


def test_thumbnails_are_confined_to_the_sources(document_tree, home_directory, open_tab, daemon, cli, write_file):
    def list_served_rows():
        return [row for row in range(-2, 12) if daemon.http.get(f"/thumbnail/{row}?space=default").status_code == 200]

    external_path = home_directory / "external/a.jpg"
    external_path.parent.mkdir()
    external_path.write_bytes(create_jpeg())
    internal_path = document_tree.create_file("in/a.jpg", content=create_jpeg())
    (document_tree / "link.jpg").symlink_to(external_path)
    document_tree.configure_space()
    cli("import", write_file("things.jsonl", [{"id": str(external_path), "kind": "image"}]))
    search_html = open_tab().open_path("/search").page.inner_html("main")
    [internal_row] = re.findall(r"/thumbnail/(\d+)", search_html)
    assert list_served_rows() == [int(internal_row)]

    # The path of the scanned file now resolves to the external one.
    internal_path.parent.rename(home_directory / "moved")
    internal_path.parent.symlink_to(external_path.parent)
    assert list_served_rows() == []
