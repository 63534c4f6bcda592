"""Each job in the demo, from the command line and from the page."""

import json
import subprocess

import pytest
from playwright.sync_api import expect

from harness.browser import add_user, chromium, visit  # noqa: F401

# ruff: noqa: F811


@pytest.fixture
def demo(box):
    """Points the box's command line and address at a running demo."""
    process = box.spawn("demo", "--json", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    details = json.loads(process.stdout.readline())
    box.env["PORTCULLIS_CONFIG"], box.url = details["config"], details["url"].removesuffix("/mcp")
    yield box
    process.terminate()
    process.wait()


def test_each_job_runs_from_the_page(demo, visit):
    page = visit("jobs/inventory", add_user(demo))
    dialog = page.get_by_role("dialog")

    def press(name, scope=dialog):
        scope.get_by_role("button", name=name, exact=True).click()

    def ends_with(text):
        expect(dialog).to_contain_text(text)
        page.keyboard.press("Escape")

    press("Collect the inventory", page)
    ends_with("Done")
    expect(page.get_by_role("img", name="The links between devices")).to_contain_text("access-sw2")

    page.goto("/#/jobs")
    press("Change a configuration", page)
    dialog.get_by_label("Host").select_option("core-sw1")
    dialog.get_by_label("Lines").fill("snmp-server location <b>rack 4</b>")
    press("Review")
    expect(dialog).to_contain_text("to undo: configure revert now")
    press("Start")
    press("Keep")
    ends_with("Kept.")
    page.goto("/#/jobs/configs?host=core-sw1&since=previous")
    expect(page.locator(".added")).to_have_text("+snmp-server location <b>rack 4</b>")

    assert "Hit any key" in demo.cli("catch-boot", "board1").stdout
    page.goto("/#/jobs/files")
    # The larger one takes two pieces.
    for name, size in [("large.bin", 600_000), ("image.bin", 5000)]:
        (demo.dir / name).write_bytes(bytes(size))
        page.get_by_label("Upload").set_input_files(demo.dir / name)
        expect(page.get_by_text(f"{size} bytes")).to_be_visible()
    press("Send", page.locator(".list-row", has_text="image.bin"))
    press("Review")
    press("Start")
    ends_with("= 5000 Bytes")
    page.goto("/#/jobs/events")
    expect(page.get_by_role("table")).to_contain_text("power.cycle")
