"""Provides fixtures that open the pages of a daemon process in headless Chromium."""

import os
import shutil

import pytest

from ebbtide.adapters.web import lazy_ui, login_tokens

_OFFLINE_ARGUMENTS = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
_TIMEOUT_MILLISECONDS = 60_000


@pytest.fixture(scope="module")
def browser():
    """Return a Playwright browser that can reach only the loopback address, or skip the test."""
    playwright = pytest.importorskip("playwright.sync_api")
    chromium_path = shutil.which("chromium")
    if not lazy_ui.is_installed() or not chromium_path:
        pytest.skip("needs the extra 'web' and the program 'chromium'")
    playwright.expect.set_options(timeout=_TIMEOUT_MILLISECONDS)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=chromium_path, args=_OFFLINE_ARGUMENTS, chromium_sandbox=False, env=dict(os.environ)
        )


class BrowserTab:
    """A browser tab that shows the pages of `daemon`. Each method that navigates returns the tab.

    Attributes:
        page: The Playwright page.
        daemon: The `DaemonProcess` that serves the pages.
        errors: The uncaught exceptions, native dialogs and external requests that the tab has seen.
    """

    def __init__(self, page, daemon):
        self.page = page
        self.daemon = daemon
        self.errors = []
        page.on("pageerror", self._record_page_error)
        page.on("dialog", self._record_native_dialog)
        page.on("request", self._record_external_request)

    def _record_page_error(self, error):
        self.errors.append(str(error))

    def _record_native_dialog(self, dialog):
        # No page opens a native dialog, so this is the `alert()` of an XSS payload.
        self.errors.append(f"a script opened a native dialog: {dialog.message}")
        dialog.dismiss()

    def _record_external_request(self, request):
        if not request.url.startswith((self.daemon.url, "data:")):
            self.errors.append(f"external request: {request.url}")

    def sign_in(self):
        self.page.goto(login_tokens.create_sign_in_link(self.daemon.url, self.daemon.token))
        return self.wait_until_ready()

    def open_path(self, path):
        self.page.goto(self.daemon.url + path)
        return self.wait_until_ready()

    def follow_link(self, name):
        return self._click_and_navigate("link", name)

    def follow_button(self, name):
        """Click a button that navigates, and wait for the new page."""
        return self._click_and_navigate("button", name)

    def _click_and_navigate(self, role, name):
        with self.page.expect_navigation():
            self.page.get_by_role(role, name=name).first.click()
        return self.wait_until_ready()

    def wait_until_ready(self):
        """Wait until the page has loaded its content, and return the tab."""
        self.page.wait_for_selector("[data-ready]")
        return self

    def wait_until_idle(self):
        """Wait until the progress bar is hidden."""
        self.page.wait_for_selector(".bar", state="hidden")

    def wait_for_text(self, text):
        self.page.get_by_text(text).first.wait_for()

    def click_button(self, name):
        self.wait_until_idle()
        self.page.get_by_role("button", name=name).first.click()

    def click_dialog_button(self, name):
        self.page.get_by_role("dialog").get_by_role("button", name=name).click()

    def cancel_dialog(self):
        """Click Cancel, and wait until the dialog has been removed."""
        self.click_dialog_button("Cancel")
        self.page.get_by_role("dialog").wait_for(state="detached")

    def send_second_click(self, name):
        """Send the second click of a double-click to a button, as if the page had changed after the first."""
        self.page.get_by_role("button", name=name).first.hover()
        self.page.mouse.down(click_count=2)
        self.page.mouse.up(click_count=2)

    def press_key(self, key):
        self.wait_until_idle()
        self.page.keyboard.press(key)

    def select_option(self, label, option):
        self.page.locator(".q-select", has=self.page.get_by_label(label, exact=True)).click()
        self.page.get_by_role("option", name=option, exact=True).click()


@pytest.fixture
def open_tab(browser, daemon):
    """Return a function that opens a signed-in `BrowserTab`, and starts the daemon first if necessary.

    The tabs share their cookies. The test fails if any of them has recorded an error.
    """
    browser_context = browser.new_context()
    browser_context.set_default_timeout(_TIMEOUT_MILLISECONDS)
    tabs = []

    def open_signed_in_tab():
        if not daemon.process:
            daemon.start()
        tab = BrowserTab(browser_context.new_page(), daemon)
        tabs.append(tab)
        return tab.sign_in()

    yield open_signed_in_tab
    browser_context.close()
    assert [error for tab in tabs for error in tab.errors] == []
