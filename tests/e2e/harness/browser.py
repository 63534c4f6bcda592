"""The web page in Chromium, and its API as a script uses it."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from .waiting import PATIENCE

PASSWORD = "correct horse battery"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

expect.set_options(timeout=PATIENCE * 1000)


def launch(playwright):
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture(scope="module")
def chromium():
    # Playwright keeps an event loop on this thread, so it must be gone before other modules' tests.
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def visit(box, chromium):
    """Opens the page in a fresh browser, signed in as `user` if given. A script error fails the test."""
    contexts, errors = [], []

    def visit(path="", user=None, site=None, **options):
        context = chromium.new_context(base_url=site or box.url, ignore_https_errors=True, **options)
        contexts.append(context)
        context.set_default_timeout(PATIENCE * 1000)
        if user:
            assert context.request.post("/api/session", data={"name": user, "password": PASSWORD}).ok
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
        page.goto(path if "://" in path else f"/#/{path}")
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not errors


def add_user(box, name="ops", role="admin", *more):
    box.cli("user", "add", name, "--role", role, "--password-stdin", *more, input=PASSWORD)
    return name


class Script:
    """Calls the API with a user's token. `cookie` is the session in which the token was made."""

    def __init__(self, box, user):
        self.box = box
        answer = box.http("POST", "/api/session", json.dumps({"name": user, "password": PASSWORD}))
        self.cookie = {"Cookie": answer.headers["Set-Cookie"].split(";")[0]}
        made = box.http("POST", "/api/passes", '{"label": "test"}', self.cookie | {"Origin": box.url})
        self.headers = {"Authorization": f"Bearer {json.loads(made.text)['token']}"}

    def send(self, method, path, **body):
        return self.box.http(method, f"/api/{path}", json.dumps(body) if body else None, self.headers)

    def __call__(self, method, path, status=200, **body):
        answer = self.send(method, path, **body)
        assert answer.status == status, answer.text
        return json.loads(answer.text)
