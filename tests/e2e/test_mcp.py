"""The MCP endpoint: its revisions, its tools' descriptions, and how calls wait and fail."""

import json

import jsonschema
import pytest

from harness import REVISIONS, Agent, RpcError, ToolError, eventually

ASKING = "reason wait_ms? idempotency_key?"
TOOLS = {
    "list_hosts": "",
    "execute_command": f"host command {ASKING}",
    "request_command_execution": f"steps {ASKING}",
    "get_request": "request_id wait_ms? offset? max_bytes?",
    "cancel_request": "request_id",
    "get_command_history": "host? limit?",
    "create_terminal": "host",
    "close_terminal": "terminal_id",
    "send_command": f"terminal_id command expect? {ASKING}",
    "send_keys": f"host? terminal_id? keys {ASKING}",
    "read_console": "host? terminal_id? cursor? expect? wait_ms?",
    "search_log": "host pattern since?",
    "ask_human": "host? terminal_id? message wait_ms? idempotency_key?",
    "request_access": f"hosts max_risk minutes {ASKING}",
    "propose_host": f"name ssh? telnet? user? {ASKING}",
    "power": f"host action {ASKING}",
    "get_events": "host? since?",
    "collect_inventory": f"hosts {ASKING}",
    "get_config": "host diff_since? version? offset?",
    "apply_change": f"host lines verify? confirm_within_s? {ASKING}",
    "confirm_change": "request_id reason? wait_ms? idempotency_key?",
    "catch_boot": f"host {ASKING}",
    "send_file": f"host file protocol command? {ASKING}",
}
SHOW = {"host": "sw1", "command": "show version", "reason": "test"}


def tools_of(agent):
    return {tool["name"]: tool for tool in agent.rpc("tools/list")["tools"]}


@pytest.mark.parametrize("revision", REVISIONS)
def test_each_revision_is_served_without_a_session(box, revision):
    switch = box.device("sw1")
    agent = Agent(box.start(), box.agent().token, revision)
    if revision < "2026-07-28":
        client = {"capabilities": {}, "clientInfo": {"name": "tests", "version": "1"}}
        server = agent.rpc("initialize", {"protocolVersion": revision, **client})
        assert server["protocolVersion"] == revision
    else:
        server = agent.rpc("server/discover")
        assert set(REVISIONS) <= set(server["supportedVersions"])
    assert "get_request" in server["instructions"] and len(server["instructions"].encode()) < 2000
    box.restart()
    assert agent.run("sw1", "show version")["output"] == "Test OS 1.0"
    assert switch.commands == ["show version"]


def test_each_tool_has_its_arguments_and_a_description_that_clients_take_whole(box):
    tools = tools_of(box.start().agent())
    assert tools.keys() == TOOLS.keys()
    for name, tool in tools.items():
        schema = tool["inputSchema"]
        spelt = {key if key in schema.get("required", []) else f"{key}?" for key in schema["properties"]}
        assert spelt == set(TOOLS[name].split()), name
        assert len(tool["description"].encode()) < 2000
        assert not schema.keys() & {"anyOf", "oneOf", "allOf"} and "$ref" not in json.dumps(tool)
        assert all(isinstance(argument["type"], str) for argument in schema["properties"].values()), name
        assert tool["annotations"]["destructiveHint"] == bool({"reason", "reason?"} & spelt), name


def test_every_tools_result_fits_its_output_schema(box):
    box.config["gpio"] = {"simulated": True}
    box.device("sw1", power={"gpio": 23, "active": "high", "wiring": "normally-closed"})
    agent = box.start().agent()
    unused = tools_of(agent)
    tools = dict(unused)

    def call(name, /, **arguments):
        jsonschema.validate(arguments, tools[name]["inputSchema"])
        result = agent.call(name, **arguments)
        jsonschema.validate(result, tools[name]["outputSchema"])
        unused.pop(name, None)
        return result

    def approved(name, **arguments):
        request = call(name, reason="test", wait_ms=0, **arguments)
        box.cli("approve", request["request_id"])
        result = call("get_request", request_id=request["request_id"], wait_ms=50_000)
        assert result["status"] == "done", result
        return result

    call("list_hosts")
    assert approved("execute_command", host="sw1", command="show nonsense")["device_error"]
    approved("request_command_execution", steps=[{"host": "sw1", "command": "show version"}] * 2)
    terminal = {"terminal_id": call("create_terminal", host="sw1")["terminal_id"]}
    approved("send_command", command="show version", **terminal)
    approved("send_keys", keys=["Enter"], **terminal)
    assert "Test OS" in call("read_console", **terminal)["screen"]
    call("close_terminal", **terminal)
    assert call("search_log", host="sw1", pattern="Test OS")["total"] == 3
    power = call("power", host="sw1", action="off", reason="test", wait_ms=0)
    assert call("cancel_request", request_id=power["request_id"])["status"] == "cancelled"
    approved("request_access", hosts=["sw1"], max_risk="low", minutes=5)
    assert len(call("get_command_history")["requests"]) == 6
    assert call("ask_human", host="sw1", message="help", wait_ms=0)["status"] == "pending"
    call("get_events")
    call("propose_host", name="new", telnet=f"127.0.0.1:{box.free_port()}", reason="test", wait_ms=0)
    call("collect_inventory", hosts=["sw1"], reason="test")
    call("apply_change", host="sw1", lines=["lldp run"], reason="test", wait_ms=0)
    call("catch_boot", host="sw1", reason="test", wait_ms=0)
    # These need what other jobs leave behind, and are tested with those.
    assert unused.keys() == {"get_config", "confirm_change", "send_file"}


def test_bad_arguments_are_tool_errors_that_name_the_cause_and_make_no_request(box):
    switch = box.device("sw1")
    agent = box.start().agent()
    for change, cause in [
        ({"reason": None}, r"missing field `reason`.*execute_command\(host, command, reason, wait_ms\?"),
        ({"agent": "root"}, 'no argument "agent"'),
        ({"command": ["show", "version"]}, "command: invalid type"),
        ({"wait_ms": "soon"}, "wait_ms must be"),
        ({"wait_ms": -1}, "wait_ms must be"),
        ({"host": "sw2"}, "sw2"),
        ({"command": "show version\nreload"}, "send_keys"),
        ({"command": "x" * 4097}, "4 KiB"),
    ]:
        with pytest.raises(ToolError, match=cause):
            agent.execute_command(**SHOW | change)
    with pytest.raises(ToolError, match=r"steps\[1\]: missing field `command`"):
        steps = [{"host": "sw1", "command": "show version"}, {"host": "sw1"}]
        agent.request_command_execution(steps=steps, reason="test")
    with pytest.raises(RpcError, match="no tool `approve`.*list_hosts"):
        agent.approve(request_id="r-1")
    assert (box.json("requests"), switch.received) == ([], b"")


def test_null_means_left_out_and_a_whole_number_may_have_a_decimal_point(box):
    box.device("sw1")
    agent = box.start().agent()
    assert agent.execute_command(**SHOW, wait_ms=0.0, idempotency_key=None)["status"] == "pending"


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_waiting_call_reports_progress_only_when_asked_to(box, revision):
    box.device("sw1")
    agent = Agent(box.start(), box.agent().token, revision)
    call = {"name": "execute_command", "arguments": SHOW | {"wait_ms": 1100}}
    message, headers = agent.envelope("tools/call", call)
    assert (
        box.http("POST", "/mcp", json.dumps(message), headers).headers["Content-Type"] == "application/json"
    )

    call["arguments"]["wait_ms"] = 50_000
    message, headers = agent.envelope("tools/call", call | {"_meta": {"progressToken": 7}})
    connection = box.connect()
    connection.request("POST", "/mcp", json.dumps(message), headers)
    events = (json.loads(line[5:]) for line in connection.getresponse() if line.startswith(b"data: {"))
    assert next(events)["params"]["progressToken"] == 7
    box.cli("deny", box.json("requests")[0]["request_id"])
    assert list(events)[-1]["result"]["structuredContent"]["status"] == "denied"


@pytest.mark.parametrize("meta", [{}, {"progressToken": 1}])
def test_a_request_outlives_the_connection_that_made_it(box, meta):
    switch = box.device("sw1")
    agent = box.start().agent()
    message, headers = agent.envelope(
        "tools/call", {"name": "execute_command", "arguments": SHOW, "_meta": meta}
    )
    connection = box.connect()
    connection.request("POST", "/mcp", json.dumps(message), headers)
    [request] = eventually(lambda: box.json("requests"))
    connection.close()
    box.cli("approve", request["request_id"])
    assert agent.finish(request)["status"] == "done"
    assert switch.commands == ["show version"]


def test_no_log_level_shows_a_calls_payload_or_token(box):
    agent = box.start(env={"PORTCULLIS_LOG": "trace"}).agent()
    agent.rpc("tools/call", {"name": "list_hosts", "_meta": {"example.net/note": "a-private-word"}})
    assert not [word for word in ("a-private-word", agent.token) if word in box.log]
