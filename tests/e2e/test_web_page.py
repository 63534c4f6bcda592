"""The web page, in Chromium."""

import json
import re
import subprocess
import threading
import time
import tomllib

import pytest
from playwright.sync_api import expect

from harness import Agent, Device, eventually
from harness.browser import PASSWORD, add_user, chromium, visit  # noqa: F401
from harness.usb import CH340, Usb

# ruff: noqa: F811

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def fill(scope, fields):
    for label, value in fields.items():
        scope.get_by_label(label, exact=True).fill(value)


def screen(page):
    return page.locator(".xterm-rows:visible")


def steady(card):
    """A card ignores clicks in its first half second."""
    expect(card).to_be_visible()
    card.page.wait_for_timeout(600)
    return card


def open_console(visit, user, host="sw1", **options):
    page = visit(f"terminal/{host}", user, **options)
    expect(page.locator(".standing")).to_have_text(re.compile("Watching|is typing"))
    page.locator(".glass").click()
    return page


def test_a_new_box_is_set_up_and_given_a_host(box, visit):
    box.start()
    box.config_file.write_text("# Rack 4, by the door\n" + box.config_file.read_text())
    link = box.json("setup-link")[0]
    assert link.startswith(box.https_url) and eventually(lambda: link in box.log)
    wrong = json.dumps({"token": "guess", "name": "ops", "password": PASSWORD})
    assert box.http("POST", "/api/setup", wrong).status == 403

    page = visit(link)
    fill(page, {"User name": "ops", "Password": PASSWORD, "Once more": PASSWORD})
    button(page, "Create admin").click()
    expect(page.get_by_role("img", name=f"{box.https_url}/ca.crt")).to_be_visible()
    assert box.http("GET", "/ca.crt", secure=True).text == box.ca_file.read_text()
    button(page, "Continue").click()
    expect(page.get_by_text("The clocks agree.")).to_be_visible()
    button(page, "Continue").click()
    button(page, "Open the rack").click()
    sizes = page.evaluate("performance.getEntries().map((entry) => entry.encodedBodySize ?? 0)")
    assert 100_000 < sum(sizes) < 400_000
    again = json.dumps({"token": link.split("/")[-1], "name": "second", "password": PASSWORD})
    assert box.http("POST", "/api/setup", again).status == 403

    device = Device()
    box._cleanup.callback(device.close)
    page.get_by_role("link", name="Add a host").click()
    button(page, "Add host").click()
    dialog = page.get_by_role("dialog")
    fill(dialog, {"Name": "edge1", "Port": device.path, "Baud rate": "1"})
    button(dialog, "Add host").click()
    expect(dialog.get_by_role("alert")).to_contain_text("`baud` cannot be 1")
    fill(dialog, {"Baud rate": "115200"})
    button(dialog, "Add host").click()
    expect(dialog).to_be_hidden()
    assert [(host["name"], host["type"]) for host in box.json("hosts")] == [("edge1", "serial")]

    button(page, "Edit edge1").click()
    fill(dialog, {"Description": "from the page"})
    by_hand = box.config_file.read_text() + "# edited by hand\n"
    box.config_file.write_text(by_hand)
    box.cli("freeze")
    expect(page.get_by_text("Frozen · Thaw")).to_be_visible()
    button(dialog, "Save").click()
    expect(dialog.get_by_role("alert")).to_contain_text("changed")
    expect(dialog.get_by_label("Description")).to_have_value("from the page")
    assert box.config_file.read_text() == by_hand and by_hand.startswith("# Rack 4, by the door\n")


def test_settings_adopt_an_adapter_and_manage_secrets_agents_users_and_rules(box, visit):
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("udev is run in a mount namespace, and this machine allows none")
    usb, device = Usb(box), Device()
    box._cleanup.callback(device.close)
    page = visit("settings/hosts", add_user(box.start()))
    dialog = page.get_by_role("dialog")

    def add(tab, opener, fields, submit, choices=()):
        page.get_by_role("link", name=tab, exact=True).click()
        button(page, opener).click()
        fill(dialog, fields)
        for label, choice in choices:
            dialog.get_by_label(label, exact=True).select_option(choice)
        button(dialog, submit).click()

    expect(page.get_by_text("None is plugged in.")).to_be_visible()
    usb.plug(CH340, "1-2", line=device)
    add("Hosts", "Use it", {"Name": "sw1"}, "Add host", [("Baud rate", "115200"), ("Agents may", "gated")])
    button(page, "Test").click()
    expect(dialog).to_contain_text("It works.")
    page.keyboard.press("Escape")
    button(page, "Edit sw1").click()
    fill(dialog, {"Tags": "core, tokyo"})
    button(dialog, "Save").click()
    add("Secrets", "Add secret", {"Secret": "hunter2-hunter2"}, "Store")
    add("Users", "Add user", {"Name": "kim", "Password": PASSWORD}, "Add user", [("Role", "operator")])
    add(
        "Rules and grants",
        "Add rule",
        {"Only these commands": "show version"},
        "Save",
        [("Verdict", "allow")],
    )
    add("Agents", "Add agent", {"Name": "codex"}, "Add agent")
    agent = Agent(box, dialog.locator("pre").first.inner_text())

    assert agent.finish(agent.ask("sw1", "show version"))["output"] == "Test OS 1.0"
    assert tomllib.loads(box.config_file.read_text())["hosts"]["sw1"] == {
        "serial": str(usb.links / "usb-2"),
        "baud": 115200,
        "agent_access": "gated",
        "tags": ["core", "tokyo"],
    }
    assert [secret["host"] for secret in box.json("secret", "list")] == ["sw1"]
    assert {user["name"]: user["role"] for user in box.json("user", "list")}["kim"] == "operator"


def test_a_terminal_types_japanese_shows_colour_and_outlasts_a_restart(box, visit):
    switch = box.device("sw1", {"説明": "\x1b[31m東京ラック\x1b[0m"})
    box.start()
    switch.say("earlier\x1b[6n\n")
    page = open_console(visit, add_user(box))
    expect(screen(page)).to_contain_text("earlier")
    page.keyboard.insert_text("説明")
    page.keyboard.press("Enter")
    switch.wait_for(b"\r")
    assert switch.received == "説明\r".encode()
    expect(screen(page)).to_contain_text("東京ラック")
    assert "".join(screen(page).locator(".xterm-fg-1").all_inner_texts()) == "東京ラック"
    assert any(
        json.loads(line)["event"] == "console.taken"
        for line in box.cli("audit", "export").stdout.splitlines()
    )

    box.stop()
    expect(page.get_by_text("Reconnecting…")).to_be_visible()
    box.start()
    switch.say("\nback again\n")
    expect(page.locator(".standing")).to_have_text("You are typing")
    page.keyboard.type("show version\n")
    expect(screen(page)).to_contain_text("Test OS 1.0")
    shown = screen(page).inner_text()
    assert [shown.count(text) for text in ("earlier", "東京ラック", "back again")] == [1, 1, 1]

    lines = [f"description port {number}" for number in range(20)]
    page.get_by_label("More").click()
    button(page, "Paste…").click()
    fill(page, {"Text": "\n".join(lines) + "\n"})
    button(page, "Send").click()
    eventually(lambda: switch.commands[-20:] == lines)


def test_a_console_is_taken_over_only_on_purpose_and_lost_with_the_account(box, visit):
    switch = box.device("sw1")
    first = open_console(visit, add_user(box.start(), "ann", "operator"))
    first.keyboard.type("a")
    switch.wait_for(b"a")
    second = open_console(visit, add_user(box, "ben", "operator"), viewport={"width": 390, "height": 750})
    expect(second.locator(".standing")).to_have_text("ann is typing")
    second.keyboard.type("x")
    button(second, "Take over").click()
    expect(first.locator(".standing")).to_have_text("ben is typing")
    first.keyboard.type("y")
    expect(second.locator(".standing")).to_have_text("You are typing")
    button(second, "↑").click()
    button(second, "Ctrl").click()
    second.keyboard.type("u")
    switch.wait_for(b"\x15")
    assert switch.received == b"a\x1b[A\x15"

    box.cli("user", "remove", "ben")
    expect(button(second, "Sign in")).to_be_visible()
    expect(first.locator(".standing")).to_contain_text("Watching")
    fill(second, {"User name": "ann", "Password": PASSWORD})
    button(second, "Sign in").click()
    expect(second.locator(".standing")).to_contain_text("Watching")


def test_an_agents_own_terminal_is_watched_live_under_its_name(box, visit):
    box.config["hosts"]["lab"] = {
        "command": ["env", "PS1=lab$ ", "busybox", "sh", "-i"],
        "agent_access": "gated",
    }
    box.rule(max_risk="high")
    agent = box.start().agent()
    terminal = agent.create_terminal(host="lab")["terminal_id"]
    agent.finish(agent.send_command(terminal_id=terminal, command="echo one", reason="test"))
    box.cli("log", "lab~1")
    page = visit("terminal", add_user(box))
    page.get_by_role("link", name="lab~1").click()
    expect(page.locator(".standing")).to_have_text("claude is working")
    agent.send_command(terminal_id=terminal, command="echo $((6 * 7))nd", reason="test")
    expect(screen(page)).to_contain_text("42nd")


def test_requests_are_decided_in_place_and_markup_stays_text(box, visit):
    switch = box.device("sw1", {"show banner": MARKUP + "\nline" * 60, "show clock": "03:00"})
    agent = box.start().agent()
    page = visit("approvals", add_user(box))
    asked = [
        agent.ask("sw1", command, reason=MARKUP) for command in ("show banner", "show \u202edaoler", "reload")
    ]
    first, second, third = (page.get_by_label(request["request_id"]) for request in asked)
    expect(page).to_have_title("(3) Portcullis")
    expect(first.locator(".claim")).to_have_text(MARKUP)
    expect(second.locator(".bytes")).to_have_text("show U+202Edaoler")

    def places():
        return page.evaluate("[...document.querySelectorAll('.request')].map((card) => card.offsetTop)")

    before = places()
    assert switch.received == b""
    button(steady(first), "Approve").click()
    expect(first.locator(".beside")).to_contain_text(MARKUP + "\nline")
    expect(first.locator("footer")).to_contain_text("Done")
    button(second, "Edit").click()
    fill(page, {"Command": "show clock"})
    button(page.get_by_role("dialog"), "Approve").click()
    assert agent.finish(asked[1])["output"] == "03:00"
    third.get_by_label("More").click()
    button(third, "Deny with a reason…").click()
    fill(page, {"What claude is told": "not during the day"})
    button(page.get_by_role("dialog"), "Deny").click()
    assert "not during the day" in agent.finish(asked[2])["next"]
    expect(third.locator("footer")).to_contain_text("Denied")
    assert places() == before
    assert switch.commands == ["show banner", "show clock"]

    asked = agent.ask("sw1", "show version")
    steady(page.get_by_label(asked["request_id"])).get_by_label("More").click()
    button(page, "Approve with a timed grant…").click()
    button(page, "Approve and grant").click()
    assert agent.finish(asked)["status"] == "done"
    assert [grant["max_risk"] for grant in eventually(lambda: box.json("grants"))] == ["low"]

    assert page.locator("img").count() == 0
    page.get_by_role("link", name="History").first.click()
    page.get_by_label("Kind").select_option("Requests")
    expect(page.locator(".entry").last).to_contain_text("show banner")
    page.locator(".entry").last.click()
    expect(page.locator(".entry dl")).to_contain_text(MARKUP)
    expect(page.get_by_text("Chain intact")).to_be_visible()
    assert page.locator("img").count() == 0


def test_a_recording_is_searched_and_played_from_a_match(box, visit):
    switch = box.device("sw1")
    box.start()
    for line in ("first", "%LINK-3-UPDOWN: down", "last"):
        switch.say(f"{line}\n")
        eventually(lambda line=line: line in box.cli("log", "sw1").stdout)
        time.sleep(0.2)
    page = visit("history/recordings", add_user(box))
    expect(screen(page)).to_contain_text("last")
    fill(page, {"Text or regular expression": "updown"})
    button(page, "Search").click()
    page.locator(".match").click()
    expect(screen(page)).to_have_text(re.compile(r"^first\s*%LINK-3-UPDOWN: down\s*$"))
    page.get_by_label("Position").press("Home")
    expect(screen(page)).not_to_contain_text("UPDOWN")
    page.get_by_label("Speed").select_option("16")
    button(page, "Play").click()
    expect(screen(page)).to_contain_text("last")


def test_a_page_that_cannot_keep_up_gets_a_gap_and_stays_usable(box, visit):
    switch = box.device("sw1")
    agent = box.start().agent()
    page = open_console(visit, add_user(box))
    lines = (b"x" * 78 + b"\r\n") * 10_000

    # While the page is stopped, far more is printed than may wait for it.
    debugger = page.context.new_cdp_session(page)
    debugger.send("Debugger.enable")
    debugger.send("Debugger.pause")
    switch.say(lines * 8 + b"the end\r\n")
    eventually(lambda: "the end" in json.dumps(agent.read_console(host="sw1")))
    debugger.send("Debugger.disable")
    expect(screen(page)).to_contain_text("the end")
    page.keyboard.press("Control+Shift+F")
    page.get_by_role("textbox", name="Find").fill("bytes skipped")
    expect(screen(page)).to_contain_text("bytes skipped here")

    calm = threading.Event()
    flood = threading.Thread(target=lambda: [switch.say(lines) for _ in iter(lambda: calm.wait(0.2), True)])
    flood.start()
    try:
        button(page, "Freeze agents").click()
        expect(page.get_by_text("Frozen · Thaw")).to_be_visible()
    finally:
        calm.set()
        flood.join()


def test_the_demos_link_signs_in_and_its_panel_approves_in_japanese(box, visit):
    demo = box.spawn("demo", "--json", stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    page = visit(json.loads(demo.stdout.readline())["page"], locale="ja-JP")
    expect(page.get_by_role("article", name="core-sw1")).to_be_visible()
    assert page.url.endswith("#/rack")
    page.get_by_role("link", name="設定").click()
    page.get_by_role("link", name="本体").click()
    strict, loose = (page.get_by_role("button", name=name) for name in ("いいえ", "はい"))
    expect(loose).to_have_attribute("aria-pressed", "true")
    strict.click()
    expect(strict).to_have_attribute("aria-pressed", "true")
    loose.click()
    expect(page.get_by_role("img", name="LED: armed")).to_be_visible()
    expect(strict).to_have_attribute("aria-pressed", "true")
    button(page, "承認ボタン").click()
    expect(loose).to_have_attribute("aria-pressed", "true")
    demo.terminate()
    demo.wait()
