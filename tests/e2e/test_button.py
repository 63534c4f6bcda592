"""The button and the relays, on simulated GPIO lines."""

import pytest

from harness import eventually

RELAY = {"gpio": 23, "active": "high", "wiring": "normally-closed", "min_off_ms": 50}


@pytest.fixture
def box(box):
    box.config |= {"gpio": {"simulated": True}, "panel": {"button": 17, "deny_button": 27, "led": 22}}
    return box


def armed(box):
    return [request["request_id"] for request in box.json("requests") if request["armed"]]


def test_only_a_press_approves_and_a_lone_request_arms_itself(box):
    switch = box.device()
    agent = box.start().agent()
    request = agent.ask("sw1", "show version")
    assert "portcullis arm" in box.cli("approve", request["request_id"], status=1).stderr
    eventually(lambda: armed(box))
    assert switch.received == b""
    box.cli("press")
    assert agent.finish(request)["output"] == "Test OS 1.0"
    (approval,) = box.json("audit", "list", "--event", "request.approved")
    assert approval["detail"]["cleared"] == {"how": "button", "armed_by": None, "simulated": True}


def test_a_swapped_request_needs_arming_even_after_a_restart(box):
    switch = box.device()
    agent = box.start().agent()
    shown = agent.ask("sw1", "show version")
    box.cli("arm", shown["request_id"])
    agent.cancel_request(request_id=shown["request_id"])
    swapped = agent.ask("sw1", "reload")
    box.restart()
    assert box.json("status")["light"] == "needs_arming"
    box.cli("press")
    assert (armed(box), switch.received) == ([], b"")
    box.cli("arm", swapped["request_id"])
    box.cli("press", "--deny")
    assert (agent.finish(swapped)["status"], switch.received) == ("denied", b"")


def test_neither_a_grant_nor_an_edit_stands_in_for_the_button(box):
    switch = box.device(approval="button-for-changes")
    agent = box.start().agent("a")
    read = agent.ask("sw1", "show version")
    box.cli("approve", read["request_id"], "--edit", "reload", status=1)
    box.cli("approve", read["request_id"])
    assert agent.finish(read)["status"] == "done"
    assert box.json("grant", "a", "--hosts", "sw1", "--max-risk", "high")["status"] == "pending"
    assert (box.json("grants"), switch.commands) == ([], ["show version"])
    box.cli("press")
    eventually(lambda: box.json("grants"))


def test_a_relay_moves_for_an_agent_only_once_approved(box):
    box.device(power=RELAY, approval="any")
    box.rule()
    agent = box.start().agent()
    request = agent.power(host="sw1", action="off", reason="it hangs", wait_ms=0)
    assert (request["status"], request["risk"]) == ("pending", "high")
    assert box.json("power", "sw1", "status")["power"] == "on"
    box.cli("approve", request["request_id"])
    assert agent.finish(request)["status"] == "done"
    assert agent.list_hosts()["hosts"][0]["power"] == "off"
    box.cli("power", "sw1", "cycle")
    assert box.cli("power", "sw1", "status").stdout == "on\n"
    assert "no reset relay" in box.cli("power", "sw1", "reset", status=1).stderr


def test_a_button_that_cannot_be_claimed_approves_nothing_and_says_why(box):
    box.config["gpio"] = {"chip": "no-such-chip"}
    switch = box.device()
    agent = box.start().agent()
    request = agent.ask("sw1", "show version")
    box.cli("approve", request["request_id"], status=1)
    box.cli("arm", request["request_id"])
    box.cli("press", status=1)
    eventually(lambda: "button cannot be used" in box.cli("status").stdout)
    assert switch.received == b""
