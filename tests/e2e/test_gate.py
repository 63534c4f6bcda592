"""What an agent asks for runs once, and only when a person, a rule or a grant has cleared exactly that."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import ToolError, eventually

QUESTION = "Proceed with reload? [confirm]"


def silently(device):
    """A reply that leaves the command running."""


def asks(device):
    device.say(QUESTION)


def events(box, request):
    return {e["event"]: e for e in box.json("audit", "list", "--request", request["request_id"])}


def test_a_command_waits_for_a_person_runs_once_and_is_on_record(box):
    switch = box.device("sw1", {"show clock": "03:00"})
    agent = box.start().agent("claude")
    request = agent.ask("sw1", "show clock", reason="the time is off")
    assert (request["status"], request["risk"], switch.received) == ("pending", "low", b"")
    (shown,) = box.json("requests")
    assert (shown["agent"], shown["command"], shown["reason"]) == ("claude", "show clock", "the time is off")

    box.cli("approve", request["request_id"])
    result = agent.finish(request)
    assert (result["status"], result["output"]) == ("done", "03:00")
    assert result["console"] == {"state": "prompt", "prompt": "sw1#", "mode": "privileged"}
    assert "no longer pending" in box.cli("approve", request["request_id"], status=1).stderr
    assert switch.commands == ["show clock"]

    log = events(box, request)
    assert list(log) == ["request.submitted", "request.approved", "request.sending", "request.done"]
    assert log["request.submitted"]["actor"] == "agent:claude"
    assert log["request.submitted"]["detail"]["reason"] == "the time is off"
    assert log["request.approved"]["detail"]["cleared"]["via"] == "cli"
    assert log["request.done"]["detail"]["output"] == "03:00"


def test_denied_cancelled_and_expired_requests_send_nothing(box):
    switch = box.device()
    agent = box.start().agent()
    denied, cancelled = agent.ask("sw1", "show a"), agent.ask("sw1", "show b")
    box.cli("deny", denied["request_id"], "--why", "use the other switch")
    assert agent.finish(denied)["status"] == "denied"
    assert "use the other switch" in agent.finish(denied)["next"]
    assert agent.cancel_request(request_id=cancelled["request_id"])["status"] == "cancelled"
    box.config["gate"] = {"request_expiry_s": 1}
    box.reload()
    expired = agent.ask("sw1", "show c")
    assert agent.finish(expired)["status"] == "expired"
    for request in (denied, cancelled, expired):
        box.cli("approve", request["request_id"], status=1)
    assert switch.received == b""


def test_an_edit_runs_in_place_of_the_request_and_the_agent_is_told(box):
    switch = box.device()
    box.rule("deny", commands=["erase*"])
    agent = box.start().agent()
    request = agent.ask("sw1", "show tech-support")
    box.cli("approve", request["request_id"], "--edit", "show a\rreload", status=1)
    assert (
        "rule denies" in box.cli("approve", request["request_id"], "--edit", "erase flash:", status=1).stderr
    )
    box.cli("approve", request["request_id"], "--edit", "show version")
    result = agent.finish(request)
    assert (result["edited_command"], result["output"]) == ("show version", "Test OS 1.0")
    assert switch.commands == ["show version"]


def test_an_approval_goes_stale_when_the_mode_changes_but_not_for_a_log_line(box):
    switch = box.device()
    agent = box.start().agent()
    agent.run("sw1", "show version")
    request = agent.ask("sw1", "show version")
    switch.say("\n*Mar  1 03:00:01.000: %LINK-3-UPDOWN: Interface Gi1, changed state to up\n")
    box.cli("approve", request["request_id"])
    assert agent.finish(request)["status"] == "done"

    request = agent.ask("sw1", "no shutdown")
    switch.prompt = "sw1(config-if)#"
    switch.say("\n" + switch.prompt)
    agent.read_console(host="sw1", expect="config-if")
    before = switch.received
    box.cli("approve", request["request_id"])
    assert (agent.finish(request)["status"], switch.received) == ("stale", before)


@pytest.mark.parametrize("restart", [False, True])
def test_nothing_goes_into_a_question_but_an_approved_answer(box, restart):
    switch = box.device("sw1", {"reload": asks})
    box.rule(max_risk="low")
    agent = box.start().agent()
    result = agent.run("sw1", "reload")
    assert (result["status"], result["risk"]) == ("needs_input", "high")
    assert result["console"]["prompt"] == QUESTION
    before = switch.received
    if restart:
        box.restart()
    assert agent.run("sw1", "show version")["status"] == "blocked"
    answer = agent.send_keys(host="sw1", keys=["Enter"], reason="confirm", wait_ms=0)
    assert (answer["status"], answer["risk"], switch.received) == ("pending", "high", before)
    box.cli("approve", answer["request_id"])
    assert (agent.finish(answer)["status"], switch.received) == ("done", before + b"\r")


def test_an_answer_is_not_kept_for_the_next_question_like_it(box):
    switch = box.device("sw1", {"reload": asks})
    agent = box.start().agent()
    agent.run("sw1", "reload")
    answer = agent.send_keys(host="sw1", keys=["Enter"], reason="confirm", wait_ms=0)
    assert agent.send_keys(host="sw1", keys=["Ctrl+C"], reason="decline")["status"] == "done"
    agent.run("sw1", "reload")
    box.cli("approve", answer["request_id"], status=1)
    assert agent.finish(answer)["status"] == "stale"
    assert switch.received.endswith(b"reload\r")


def test_only_its_own_agent_may_interrupt_a_command_unasked(box):
    switch = box.device("sw1", {"monitor": silently})
    box.start()
    agent, other = box.agent("a"), box.agent("b")
    request = agent.ask("sw1", "monitor")
    box.cli("approve", request["request_id"])
    switch.wait_for(b"monitor\r")
    switch.say("first line\n")
    eventually(
        lambda: agent.get_request(request_id=request["request_id"], wait_ms=0)["output"] == "first line"
    )
    assert other.send_keys(host="sw1", keys=["Ctrl+C"], reason="mine", wait_ms=0)["status"] == "pending"
    assert agent.send_keys(host="sw1", keys=["Ctrl+C"], reason="enough")["status"] == "done"
    assert agent.finish(request)["status"] == "done"


def test_expect_is_matched_against_masked_output_and_so_cannot_spell_a_secret(box):
    switch = box.device(replies={"show running-config": silently})
    box.rule(max_risk="low")
    agent = box.start().agent()
    terminal = agent.create_terminal(host="sw1")["terminal_id"]
    agent.run("sw1", "show version")
    request = agent.send_command(
        terminal_id=terminal, command="show running-config", expect="community s3c", reason="test", wait_ms=0
    )
    switch.wait_for(b"show running-config\r")
    switch.say("snmp-server community s3cret-word RO\n --More-- ")
    switch.wait_for(b"show running-config\r ")
    switch.say("\r          \rend\nsw1#")
    assert agent.finish(request)["output"] == "snmp-server community <masked> RO\nend"


def test_a_filter_cannot_test_a_secret_in_output_that_has_the_form_of_a_log_line(box):
    (box.dir / "app.txt").write_text("Jan  2 10:00:00 web1 app[1]: connect password=hunter2 ok\n")
    box.shell(profile="linux")
    agent = box.start().agent()
    right, wrong, plain = (agent.run("sh1", f"grep {it} app.txt") for it in ("word=h", "word=q", "connect"))
    assert (right["log_lines"], right["exit_code"]) == (wrong["log_lines"], wrong["exit_code"]) == ([], 1)
    assert "password=<masked>" in plain["log_lines"][0] and plain["exit_code"] == 0


def test_retries_never_run_twice(box):
    switch = box.device()
    agent = box.start().agent()
    first = agent.ask("sw1", "show version", idempotency_key="k1")
    assert agent.ask("sw1", "show version", reason="again")["request_id"] == first["request_id"]
    assert agent.ask("sw1", "show version", idempotency_key="k2")["request_id"] == first["request_id"]
    box.cli("approve", first["request_id"])
    agent.finish(first)
    box.restart()
    for key in ("k1", "k2"):
        assert agent.ask("sw1", "show version", idempotency_key=key)["output"] == "Test OS 1.0"
    with pytest.raises(ToolError, match="something else"):
        agent.ask("sw1", "show clock", idempotency_key="k1")
    assert switch.commands == ["show version"]


def test_parallel_calls_take_turns_on_a_console(box):
    box.device("sw1", {f"show item {n}": f"value {n}" for n in range(40)})
    box.rule(max_risk="medium")
    agent = box.start().agent()
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda n: agent.run("sw1", f"show item {n}"), range(40))
    assert [result["output"] for result in results] == [f"value {n}" for n in range(40)]


def test_a_batch_runs_under_one_approval_and_stops_at_a_rejected_line(box):
    one, two = box.device("sw1"), box.device("sw2")
    agent = box.start().agent()
    lines = [("sw1", "show version"), ("sw2", "show version"), ("sw1", "shwo it"), ("sw2", "show last")]
    request = agent.request_command_execution(
        steps=[{"host": h, "command": c} for h, c in lines], reason="all"
    )
    assert request["status"] == "pending"
    assert all(command in box.cli("requests").stdout for _, command in lines)
    box.cli("approve", request["request_id"])
    result = agent.finish(request)
    assert (result["status"], len(result["steps"])) == ("failed", 3)
    assert "step 3 of 4" in result["next"] and "Invalid input" in result["device_error"]
    assert result["output"][result["steps"][1]["offset"] :].startswith("Test OS 1.0")
    assert (one.commands, two.commands) == (["show version", "shwo it"], ["show version"])


def test_pending_requests_survive_a_crash_and_nothing_is_sent_again(box):
    switch = box.device("sw1", {"slow": silently})
    agent = box.start().agent()
    agent.run("sw1", "show version")
    running, queued, pending = (agent.ask("sw1", command) for command in ("slow", "show a", "show b"))
    box.cli("approve", running["request_id"])
    switch.wait_for(b"slow\r")
    box.cli("approve", queued["request_id"])
    box.kill()
    before = switch.received
    box.start()
    assert agent.finish(running)["status"] == "unknown"
    assert [r["request_id"] for r in box.json("requests")] == [queued["request_id"], pending["request_id"]]
    assert switch.received == before
    box.cli("audit", "verify")


def test_a_grant_covers_its_agent_hosts_and_risk_until_it_is_ended(box):
    box.device("sw1"), box.device("sw2")
    box.start()
    agent, other = box.agent("a"), box.agent("b")
    request = agent.request_access(hosts=["sw1"], max_risk="low", minutes=5, reason="triage", wait_ms=0)
    assert request["status"] == "pending" and box.json("grants") == []
    box.cli("approve", request["request_id"])
    box.restart()
    assert agent.finish(agent.ask("sw1", "show version"))["status"] == "done"
    outside = [
        agent.ask("sw2", "show version"),
        agent.ask("sw1", "hostname x"),
        other.ask("sw1", "show version"),
    ]
    assert [request["status"] for request in outside] == ["pending"] * 3
    box.cli("grants", "--end", box.json("grants")[0]["grant_id"])
    assert agent.ask("sw1", "show version")["status"] == "pending"


def test_freeze_stops_every_agent_until_thaw_even_across_a_restart(box):
    switch = box.device("sw1", {"show slow": silently})
    box.rule(max_risk="low")
    agent = box.start().agent()
    pending = agent.ask("sw1", "hostname x")
    batch = agent.request_command_execution(
        steps=[{"host": "sw1", "command": c} for c in ("show slow", "show version")], reason="test"
    )
    switch.wait_for(b"show slow\r")
    box.cli("freeze")
    assert [agent.finish(r)["status"] for r in (pending, batch)] == ["denied", "unknown"]
    switch.say("sw1#")
    box.restart()
    assert agent.ask("sw1", "show version")["status"] == "denied"
    with pytest.raises(ToolError, match="frozen"):
        agent.read_console(host="sw1")
    assert switch.commands == ["show slow"]
    box.cli("thaw")
    assert agent.run("sw1", "show version")["status"] == "done"


def test_an_agent_reaches_only_its_own_hosts_and_requests(box):
    box.device("sw1"), box.device("sw2")
    watched, _ = box.device("fw", agent_access="watch"), box.device("vault", agent_access="none")
    box.rule(max_risk="high")
    box.start()
    agent, limited = box.agent("a"), box.agent("b", "--hosts", "sw2")
    assert [host["name"] for host in agent.list_hosts()["hosts"]] == ["fw", "sw1", "sw2"]
    assert [host["name"] for host in limited.list_hosts()["hosts"]] == ["sw2"]
    for caller, host in [(agent, "vault"), (limited, "sw1"), (agent, "nowhere")]:
        for call in (caller.read_console, caller.create_terminal):
            with pytest.raises(ToolError, match="There is no host"):
                call(host=host)
    assert (agent.ask("fw", "show version")["status"], watched.received) == ("denied", b"")
    assert agent.read_console(host="fw")["host"] == "fw"
    request = agent.run("sw2", "show version")
    for call in (limited.get_request, limited.cancel_request):
        with pytest.raises(ToolError, match="There is no request"):
            call(request_id=request["request_id"])
    assert limited.get_command_history()["requests"] == []
    assert [r["command"] for r in agent.get_command_history(host="sw2")["requests"]] == ["show version"]


def test_revoking_an_agent_ends_its_requests_and_its_name_inherits_nothing(box):
    switch = box.device()
    agent = box.start().agent("a")
    request = agent.ask("sw1", "hostname x")
    box.cli("grant", "a", "--hosts", "sw1")
    box.cli("agent", "revoke", "a")
    box.cli("approve", request["request_id"], status=1)
    successor = box.agent("a")
    assert successor.ask("sw1", "show version")["status"] == "pending"
    assert len(successor.get_command_history()["requests"]) == 1
    assert switch.received == b""
    assert all(successor.token.encode() not in file.read_bytes() for file in box.state_dir.glob("state.db*"))


def test_a_terminal_keeps_other_agents_off_until_it_lapses(box):
    box.device()
    box.rule(max_risk="low")
    box.start()
    agent, other = box.agent("a"), box.agent("b")
    terminal = agent.create_terminal(host="sw1")["terminal_id"]
    result = agent.send_command(terminal_id=terminal, command="show version", reason="test")
    assert result["output"] == "Test OS 1.0"
    assert other.ask("sw1", "show version")["status"] == "blocked"
    with pytest.raises(ToolError, match="no terminal"):
        other.send_command(terminal_id=terminal, command="show version", reason="test")
    box.config["gate"] = {"terminal_idle_s": 1}
    box.reload()
    eventually(lambda: other.run("sw1", "show version")["status"] == "done")
    with pytest.raises(ToolError, match="lapsed"):
        agent.close_terminal(terminal_id=terminal)


def test_the_approver_sees_every_character_and_no_escape_reaches_the_terminal(box):
    box.device()
    agent = box.start().agent()
    command = "show \u202edaoler\u200b " + "x" * 3000
    assert agent.ask("sw1", command, reason="\x1b[2Jsafe\nrisk  low")["risk"] != "low"
    shown = box.cli("requests").stdout
    assert "show <U+202E>daoler<U+200B> " + "x" * 3000 in shown and "<U+001B>[2Jsafe<U+000A>" in shown
    for arguments in (["requests", "--json"], ["requests", "--all"], ["audit", "list"], ["audit", "export"]):
        assert not {"\x1b", "\u202e"} & set(box.cli(*arguments).stdout)
    assert json.loads(box.cli("requests", "--json").stdout)[0]["command"] == command


def test_each_limit_is_named_when_it_refuses(box):
    switch = box.device()
    agent = box.start().agent()
    for command, named in [("x" * 4097, "4096"), ("show a\nreload", "send_keys"), ("show\ta", "send_keys")]:
        with pytest.raises(ToolError, match=named):
            agent.ask("sw1", command)
    for n in range(32):
        agent.ask("sw1", f"show {n}")
    with pytest.raises(ToolError, match="32 pending"):
        agent.ask("sw1", "show more")
    assert switch.received == b""


def test_output_is_paged_exactly_and_past_its_limit_stays_in_the_recording(box):
    lines = "\n".join(f"{n:07} é {'x' * 990}" for n in range(17_500))
    switch = box.device("sw1", {"show all": silently})
    box.rule(max_risk="medium")
    agent = box.start().agent()
    request = agent.ask("sw1", "show all")
    switch.wait_for(b"show all\r")
    switch.say(lines + "\nsw1#")
    page = agent.finish(request)
    assert (page["status"], page["truncated"]) == ("done", True) and "16 MiB" in page["notice"]
    assert len(page["output"].encode()) <= 8192
    output = page["output"]
    while "next_offset" in page:
        page = agent.get_request(
            request_id=request["request_id"], offset=page["next_offset"], max_bytes=1 << 20
        )
        output += page["output"]
    assert lines.startswith(output) and (16 << 20) - 1100 < len(output.encode()) <= 16 << 20
    assert agent.search_log(host="sw1", pattern="^0017499 ")["total"] == 1
