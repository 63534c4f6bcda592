"""The page's controls for a line, a relay and an SSH host's key, in Chromium."""

import termios

from playwright.sync_api import expect

from harness import eventually
from harness.browser import add_user, chromium, visit  # noqa: F401
from harness.servers import Sshd

# ruff: noqa: F811


def test_break_baud_and_power_work_from_a_terminal(box, visit):
    relay = {"gpio": 23, "active": "high", "wiring": "normally-closed"}
    box.config["gpio"] = {"simulated": True}
    switch = box.device("sw1", power=relay)
    page = visit("terminal/sw1", add_user(box.start()))
    dialog = page.get_by_role("dialog")
    expect(page.locator(".standing")).to_contain_text("Watching")

    def choose(menu, item, submit, rate=None):
        page.get_by_label(menu, exact=True).click()
        page.get_by_role("button", name=item).click()
        if rate:
            dialog.get_by_label("Rate", exact=True).select_option(rate)
        dialog.get_by_role("button", name=submit, exact=True).click()
        expect(dialog).to_be_hidden()

    choose("More", "Send BREAK…", "Send BREAK")
    eventually(lambda: "break" in box.cli("audit", "list", "--event", "console.control").stdout.lower())
    choose("More", "Baud rate", "Set", rate="19200")
    eventually(lambda: termios.tcgetattr(switch.master)[4] == termios.B19200)
    choose("Power", "Power off", "Power off")
    eventually(lambda: box.json("power", "sw1", "status")["power"] == "off")
    assert switch.received == b""


def test_an_ssh_hosts_key_is_confirmed_from_settings(box, visit):
    server = Sshd(box).start()
    box.config["hosts"]["web1"] = {"ssh": server.address, "user": "ops"}
    page = visit("settings/hosts", add_user(box.start()))
    page.get_by_role("button", name="Test", exact=True).click()
    expect(page.get_by_role("dialog")).to_contain_text(server.host_key)
    page.get_by_role("button", name="Trust this key").click()
    eventually(lambda: box.json("audit", "list", "--event", "host_key.confirmed"))
