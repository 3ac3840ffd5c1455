"""Tests that signing out, signing in again and expiry end a browser session on the server."""

import httpx
import pytest
from support.daemon_process import TIMEOUT_SECONDS
from support.filesystem import SECONDS_PER_DAY

from ebbtide.adapters.web import login_tokens
from ebbtide.engine.service.auth import browser_sessions
from ebbtide.engine.service.auth.authorization import get_local_identity
from ebbtide.engine.service.runtime.app_context import AppContext


def request_page(daemon, path, cookie="", form=None):
    """Send a GET request with `cookie`, or a POST request if `form` is given."""
    method = "POST" if form else "GET"
    return httpx.request(
        method, daemon.url + path, headers={"Cookie": cookie}, data=form, trust_env=False, timeout=TIMEOUT_SECONDS
    )


def sign_in(daemon, token, cookie=""):
    """Submit `token` to the sign-in form, and return the session cookie as "name=value"."""
    response = request_page(daemon, "/signin", cookie, form={"token": token})
    return response.headers["set-cookie"].partition(";")[0]


def is_signed_in(daemon, cookie):
    status = request_page(daemon, "/signin", cookie).status_code
    assert status in (httpx.codes.SEE_OTHER, httpx.codes.UNAUTHORIZED)
    return status == httpx.codes.SEE_OTHER


@pytest.mark.stores
def test_replayed_cookie_is_rejected_after_sign_out_and_restart(daemon, cli):
    user_token = cli("users", "add", "ann", "--json").records[0]["token"]
    daemon.start()
    signed_out_cookies = [sign_in(daemon, token) for token in (daemon.token, user_token)]
    active_cookies = [sign_in(daemon, token) for token in (daemon.token, user_token)]
    for cookie in signed_out_cookies:
        assert is_signed_in(daemon, cookie)
        request_page(daemon, "/signout", cookie)
        assert request_page(daemon, "/review", cookie).status_code == 401
    daemon.stop()
    daemon.start()
    assert [is_signed_in(daemon, cookie) for cookie in signed_out_cookies] == [False, False]
    assert [is_signed_in(daemon, cookie) for cookie in active_cookies] == [True, True]


def test_sign_in_as_another_user_ends_the_session(daemon, cli):
    user_token = cli("users", "add", "ann", "--json").records[0]["token"]
    owner_cookie = sign_in(daemon.start(), daemon.token)
    user_cookie = sign_in(daemon, user_token, owner_cookie)
    assert is_signed_in(daemon, user_cookie)
    assert not is_signed_in(daemon, owner_cookie)


def test_signed_cookie_without_a_session_is_rejected(daemon):
    cookie_name = sign_in(daemon.start(), daemon.token).partition("=")[0]
    assert not is_signed_in(
        daemon, f"{cookie_name}={login_tokens.issue_signed_value(daemon.token, login_tokens.COOKIE_PURPOSE)}"
    )


def test_session_expires(advance_clock):
    session_id = browser_sessions.start_browser_session(AppContext(), get_local_identity(), SECONDS_PER_DAY, None)
    assert browser_sessions.get_session_identity(AppContext(), session_id) == get_local_identity()
    advance_clock(2)
    assert browser_sessions.get_session_identity(AppContext(), session_id) is None


def test_open_tabs_write_nothing_after_sign_out(document_tree, write_rules, open_tab, cli):
    document_tree.create_file("old.txt", age_days=500)
    document_tree.configure_space(rules=[write_rules(("idle > 1y", {"action": "archive"}))])
    # Each new tab signs in again, as `serve --open` does.
    document_tab = open_tab().follow_link("Review").follow_link("old.txt")
    document_tab.select_option("Category", "gold")
    review_tab = open_tab().follow_link("Review")
    review_tab.click_button("Approve all 1")
    review_tab.wait_for_text("the whole list")
    sign_out_tab = open_tab()
    sign_out_tab.page.get_by_role("link", name="Sign out").click()
    sign_out_tab.page.get_by_label("Token").wait_for()

    document_tab.click_button("Save label")
    document_tab.wait_for_text("You are signed out")
    review_tab.click_dialog_button("Archive all")
    review_tab.wait_for_text("You are signed out")
    assert cli("label", "--json").records == []
    assert document_tree.list_files() == {"old.txt"}
