"""The panel with a display, its walkthrough, and changes that need the button."""

import json
import subprocess

import pytest

from harness import Agent, eventually
from harness.people import User, listen_for_ssh


@pytest.fixture
def box(box):
    panel = {"button": 17, "deny_button": 27, "display": "ssd1306"}
    box.config |= {"gpio": {"simulated": True}, "panel": panel}
    return box


def armed(box):
    return [request["request_id"] for request in box.json("requests") if request["armed"]]


def test_the_request_on_show_is_approved_only_once_it_has_been_shown_in_full(box):
    long = "description " + "uplink to the core " * 4 + "end"
    switch = box.device(replies={long: ""})
    agent = box.start().agent()
    first, second = agent.ask("sw1", "show version"), agent.ask("sw1", long)
    assert eventually(lambda: armed(box)) == [first["request_id"]]
    box.cli("press")
    assert agent.finish(first)["status"] == "done"
    eventually(lambda: box.json("status")["light"] == "needs_arming")
    box.cli("press")
    assert switch.commands == ["show version"]
    eventually(lambda: box.cli("press", "--tap") and armed(box))
    box.cli("press")
    assert (agent.finish(second)["status"], switch.commands) == ("done", ["show version", long])


def test_a_request_can_be_denied_before_it_is_read_to_the_end(box):
    switch = box.device()
    agent = box.start().agent()
    request = agent.ask("sw1", "x" * 500)
    eventually(lambda: box.json("status")["light"] == "needs_arming")
    box.cli("press", "--deny")
    assert (agent.finish(request)["status"], switch.received) == ("denied", b"")


def test_the_walkthrough_hears_each_button(box):
    test = box.start().spawn("panel", "test", stdout=subprocess.PIPE, text=True)
    for words, which in ("GPIO 17 (pin 11)", []), ("GPIO 27 (pin 13)", ["--deny"]):
        assert any(words in line for line in test.stdout)
        box.cli("press", *which)
    assert "no fault" in test.communicate()[0]


def test_an_agent_that_a_rule_allows_needs_the_button_unless_it_is_added_on_the_box(box):
    box.device()
    box.rule(agents=["collector*"], max_risk="low")
    admin = User(listen_for_ssh(box).start(), "ann", "admin")

    def add(name):
        added = json.loads(admin.ssh("agent", "add", name, "--json").stdout)
        return Agent(box, **added), added["pending"]

    assert add("fixer")[1] is None
    assert box.agent("collector1").details["pending"] is None
    agent, pending = add("collector2")
    assert pending["widens"] == [{"host": "sw1", "what": "collector2 acts at low risk without a press"}]
    admin.ssh("approve", pending["request_id"], status=1)
    assert box.http("POST", "/mcp", "{}", agent.envelope("ping")[1]).status == 401
    box.restart()
    box.cli("arm", pending["request_id"])
    box.cli("press")
    eventually(lambda: len(box.json("agent", "list")) == 3)
    assert agent.list_hosts()["hosts"][0]["name"] == "sw1"
