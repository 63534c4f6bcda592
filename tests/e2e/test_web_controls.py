"""The page's controls for a line, a relay and an SSH host's key, in Chromium."""

import termios
import tomllib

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


def test_an_edit_of_a_host_keeps_the_keys_that_it_did_not_touch(box, visit):
    box.config["gpio"] = {"simulated": True}
    box.device(
        "sw1", profile="Cisco-IOS", power={"gpio": [23, 25], "active": "high", "wiring": "normally-closed"}
    )
    page = visit("settings/hosts", add_user(box.start()))
    page.get_by_role("button", name="Edit sw1").click()
    page.get_by_label("Description").fill("by the door")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("dialog")).to_be_hidden()
    changed = {"description": "by the door", "profile": "cisco-ios"}
    assert tomllib.loads(box.config_file.read_text())["hosts"]["sw1"] == box.config["hosts"]["sw1"] | changed


def test_a_released_console_is_not_taken_back_by_a_report_of_the_focus(box, visit):
    switch = box.device("sw1")
    page = visit("terminal/sw1", add_user(box.start()))
    expect(page.locator(".standing")).to_contain_text("Watching")
    page.keyboard.type("a")
    switch.wait_for(b"a")
    switch.say("\x1b[?1004hediting\n")
    expect(page.locator(".xterm-rows")).to_contain_text("editing")
    page.get_by_role("button", name="Release").click()
    expect(page.locator(".standing")).to_contain_text("Watching")
    switch.say("released\n")
    expect(page.locator(".xterm-rows")).to_contain_text("released")
    page.get_by_role("button", name="Find").click()
    page.keyboard.press("Escape")
    switch.say("looked\n")
    expect(page.locator(".xterm-rows")).to_contain_text("looked")
    assert "in_use_by" not in box.json("hosts")[0]


def test_a_request_on_an_agents_terminal_is_shown_beside_that_terminal(box, visit):
    box.config["hosts"]["lab"] = {
        "command": ["env", "PS1=lab$ ", "busybox", "sh", "-i"],
        "agent_access": "gated",
    }
    box.rule(commands=["pwd"])
    agent = box.start().agent()
    terminal = agent.create_terminal(host="lab")["terminal_id"]
    agent.finish(agent.send_command(terminal_id=terminal, command="pwd", reason="test"))
    agent.send_command(terminal_id=terminal, command="touch x", reason="test", wait_ms=0)
    beside = visit("approvals", add_user(box)).locator(".beside")
    expect(beside.get_by_role("link")).to_have_text("lab~1 now")
    expect(beside.locator("pre")).to_contain_text("lab$")
