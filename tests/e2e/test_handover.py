"""An agent asks a person to step in."""

import json

import pytest

from harness import ToolError, eventually
from harness.consoles import Terminal

SECRET = "tiger-lily-42"


def ask(agent):
    return agent.ask_human(host="sw1", message="Enter the licence key", wait_ms=0)


def all_that_it_can_read(agent, request):
    return json.dumps(
        [
            agent.read_console(host="sw1"),
            agent.read_console(host="sw1", cursor=0),
            agent.search_log(host="sw1", pattern="."),
            agent.list_hosts(),
            agent.get_request(request_id=request["request_id"], wait_ms=0),
        ]
    )


def test_an_agent_carries_on_after_a_person_without_seeing_what_they_typed(box):
    switch = box.device("sw1", {f"licence {SECRET}": "accepted"})
    box.rule(max_risk="high")
    agent = box.start().agent()
    agent.run("sw1", "show version")
    request = ask(agent)
    (pending,) = box.json("requests")
    assert request["status"] == "pending" and pending["needs_person"]
    assert "not for approval" in box.cli("approve", request["request_id"], status=1).stderr
    assert "portcullis console sw1," in box.cli("requests").stdout

    Terminal(box, "sw1", "--watch").sees("Enter the licence key").leave()
    person = Terminal(box, "sw1").sees("Enter the licence key").type(f"licence {SECRET}").sees(SECRET)
    assert agent.get_request(request_id=request["request_id"], wait_ms=0)["status"] == "running"
    assert "tiger" not in all_that_it_can_read(agent, request)
    assert not agent.read_console(host="sw1", expect="tiger", wait_ms=0)["matched"]
    person.type("\r").leave()

    result = agent.finish(request)
    assert (result["status"], result["console"]["prompt"]) == ("done", "sw1#")
    assert agent.read_console(host="sw1")["screen"].endswith("sw1#")
    switch.replies["show clock"] = "03:00"
    assert agent.run("sw1", "show clock")["output"] == "03:00"
    for _ in range(2):
        read = all_that_it_can_read(agent, request)
        assert "tiger" not in read and "Test OS" in read and "03:00" in read
        box.restart()
    assert SECRET in box.cli("log", "sw1").stdout


@pytest.mark.parametrize("how", ["cancelled", "left", "crashed"])
def test_what_was_half_typed_stays_hidden_however_the_hand_over_ends(box, how):
    switch = box.device("sw1")
    agent = box.start().agent()
    switch.say("Key? [none]: ")
    request = ask(agent)
    person = Terminal(box, "sw1").sees("licence key")
    if how == "cancelled":
        assert agent.cancel_request(request_id=request["request_id"])["status"] == "cancelled"
    person.type(f"{SECRET}:").sees(f"{SECRET}:")
    if how == "crashed":
        eventually(lambda: SECRET in box.cli("log", "sw1").stdout)
        box.kill()
        box.start()
    elif how == "left":
        person.leave()
        assert agent.finish(request)["status"] == "done"
    assert "tiger" not in all_that_it_can_read(agent, request)


def test_the_button_never_answers_a_plea_and_a_person_may_decline_it(box):
    box.config |= {"gpio": {"simulated": True}, "panel": {"button": 17}}
    box.device("sw1")
    box.device("sw2", agent_access="watch")
    agent = box.start().agent()
    request = ask(agent)
    assert ask(agent)["request_id"] == request["request_id"]
    box.cli("arm", request["request_id"], status=1)
    box.cli("deny", request["request_id"], "--why", "not tonight")
    assert "not tonight" in agent.finish(request)["next"]
    assert agent.ask_human(host="sw2", message="help")["status"] == "denied"
    with pytest.raises(ToolError, match="`message` is empty"):
        agent.ask_human(host="sw1", message=" ")


def test_a_person_can_step_in_on_an_agents_own_terminal(box):
    shell = ["env", "PS1=root@lab:~# ", "busybox", "sh", "-i"]
    box.config["hosts"]["lab"] = {"command": shell, "agent_access": "gated"}
    box.rule(max_risk="high")
    agent = box.start().agent()
    terminal = {"terminal_id": agent.create_terminal(host="lab")["terminal_id"]}

    def run(command):
        return agent.finish(agent.send_command(command=command, reason="test", **terminal))["output"]

    run("place=here")
    Terminal(box, "lab", "--watch").sees("portcullis console lab~1")
    request = agent.ask_human(message="Set the key", wait_ms=0, **terminal)
    (pending,) = box.json("requests")
    person = Terminal(box, pending["console_name"]).sees("Set the key")
    person.type(f"key={SECRET}; echo $place$place\r").sees("herehere").menu("w")
    assert agent.finish(request)["status"] == "done"
    assert run("echo ${#key}") == str(len(SECRET))
    agent.close_terminal(**terminal)
    assert person.sees("closed this terminal").ended() == 1
    # The next terminal may get the same name, and so the same recording.
    for _ in range(2):
        terminal = {"terminal_id": agent.create_terminal(host="lab")["terminal_id"]}
        assert "tiger" not in json.dumps(agent.read_console(cursor=0, **terminal))
