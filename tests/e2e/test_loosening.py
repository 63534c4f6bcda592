"""Config edits over the network, on a box with a button."""

import json

import pytest

from harness import eventually

READS = {"edit": "add_rule", "keys": {"max_risk": "low", "then": "allow"}}


@pytest.fixture
def switch(box):
    box.config |= {"gpio": {"simulated": True}, "panel": {"button": 17}}
    return box.device()


@pytest.fixture
def edit(box, switch):
    admin = {"name": "ops", "password": "correct horse battery"}
    box.start().cli("user", "add", "ops", "--role", "admin", "--password-stdin", input=admin["password"])
    cookie = box.http("POST", "/api/session", json.dumps(admin)).headers["Set-Cookie"].split(";")[0]

    def edit(*edits):
        headers = {"Cookie": cookie, "Origin": box.url}
        answer = box.http("PATCH", "/api/config", json.dumps({"edits": edits}), headers)
        assert answer.status == 200, answer.text
        return json.loads(answer.text)

    return edit


def press_for(box, pending):
    box.cli("press")
    eventually(lambda: not box.json("requests"))
    return box.json("requests", pending["request_id"])["status"]


def test_a_loosening_waits_for_the_press_and_a_tightening_does_not(box, edit):
    agent, before = box.agent(), box.config_file.read_text()
    pending = edit(READS)["pending"]
    assert "sw1: claude acts at low risk without a press" in box.json("requests")[0]["why"]
    assert box.config_file.read_text() == before
    assert press_for(box, pending) == "done"
    assert agent.finish(agent.ask("sw1", "show version"))["status"] == "done"
    assert edit({"edit": "remove_rule", "number": 1})["pending"] is None
    assert agent.ask("sw1", "show version")["status"] == "pending"
    edited = box.json("audit", "list", "--event", "config.edited")
    assert [entry["actor"] for entry in edited] == ["user:ops", "user:ops"]


def test_a_port_is_not_freed_by_removing_it_and_adding_it_under_another_name(box, switch, edit):
    assert edit({"edit": "remove_host", "name": "sw1"})["pending"] is None
    (box.dir / "alias").symlink_to(switch.path)
    keys = {"serial": "alias", "approval": "any"}
    pending = edit({"edit": "add_host", "name": "lab", "keys": keys})["pending"]
    assert box.json("hosts") == []
    assert press_for(box, pending) == "done"
    assert box.json("hosts")[0]["name"] == "lab"


def test_a_press_never_overwrites_an_edit_made_on_the_box(box, edit):
    pending = edit(READS)["pending"]
    mine = box.config_file.read_text() + "# checked on Friday\n"
    box.config_file.write_text(mine)
    assert (press_for(box, pending), box.config_file.read_text()) == ("stale", mine)


def test_a_press_covers_only_what_was_shown(box, edit):
    pending = edit(READS)["pending"]
    box.agent("latecomer")
    assert press_for(box, pending) == "stale"
    assert "rules" not in box.config_file.read_text()
