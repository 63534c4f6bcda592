"""`portcullis bridge`, driven line by line."""

import json
import subprocess

import pytest

from harness import PATIENCE, REVISIONS, eventually


class Bridge:
    def __init__(self, agent, *arguments, url=None):
        self.agent = agent
        self.process = agent.box.spawn(
            "bridge",
            url or f"{agent.box.https_url}/mcp",
            *(arguments or ["--pin", agent.details["pin"]]),
            env={"PORTCULLIS_TOKEN": agent.token, "PORTCULLIS_CONFIG": "/nonexistent"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def write(self, line):
        print(line, file=self.process.stdin, flush=True)

    def send(self, method, params=None):
        message, _ = self.agent.envelope(method, params)
        self.write(json.dumps(message))
        return message["id"]

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def rpc(self, method, params=None):
        sent, answer = self.send(method, params), self.receive()
        assert answer["id"] == sent
        return answer

    def start_waiting_call(self, **params):
        """Returns the JSON-RPC id, and the id of the request that the call is waiting on."""
        arguments = {"host": "sw1", "command": "show version", "reason": "test", "wait_ms": 50_000}
        sent = self.send("tools/call", {"name": "execute_command", "arguments": arguments, **params})
        return sent, eventually(lambda: self.agent.box.json("requests"))[0]["request_id"]


@pytest.mark.parametrize("revision", REVISIONS)
def test_calls_overlap_and_progress_arrives_while_one_waits(box, revision):
    box.device("sw1")
    agent = box.start().agent()
    agent.revision = revision
    bridge = Bridge(agent)
    if revision < "2026-07-28":
        hello = {"protocolVersion": revision, "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
        assert bridge.rpc("initialize", hello)["result"]["protocolVersion"] == revision
        bridge.write('{"jsonrpc": "2.0", "method": "notifications/initialized"}')

    waiting, request_id = bridge.start_waiting_call(_meta={"progressToken": "p"})
    assert bridge.receive()["params"]["progressToken"] == "p"

    def next_response():
        return next(message for message in iter(bridge.receive, None) if "id" in message)

    assert bridge.send("tools/list") == next_response()["id"]
    box.cli("approve", request_id)
    answer = next_response()
    assert (answer["id"], answer["result"]["structuredContent"]["status"]) == (waiting, "done")


def test_a_cancelled_call_gets_no_answer_and_its_request_stays_pending(box):
    box.device("sw1")
    bridge = Bridge(box.start().agent())
    waiting, request_id = bridge.start_waiting_call()
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": waiting}}
    assert bridge.process.communicate(json.dumps(cancel), PATIENCE)[0] == ""
    assert [request["request_id"] for request in box.json("requests")] == [request_id]


def test_an_outage_gives_errors_that_say_whether_anything_was_sent_and_then_it_recovers(box):
    box.device("sw1")
    bridge = Bridge(box.start().agent())
    waiting, _ = bridge.start_waiting_call()
    box.kill()
    lost = bridge.receive()
    assert lost["id"] == waiting and "get_command_history" in lost["error"]["message"]
    assert "Nothing was sent" in bridge.rpc("tools/list")["error"]["message"]
    box.start()
    assert "result" in bridge.rpc("tools/list")
    assert len(box.json("requests")) == 1


def test_it_trusts_a_pin_or_a_ca_file_and_nothing_else(box):
    agent = box.start().agent()
    assert "result" in Bridge(agent, "--ca", box.ca_file, url=box.https_url).rpc("tools/list")
    refusal = Bridge(agent, "--pin", "0" * 64).rpc("tools/list")["error"]["message"]
    assert "Nothing was sent" in refusal and "does not match the pin" in refusal
    assert "--pin" in box.cli("bridge", box.https_url, "--token", agent.token, status=1).stderr


def test_the_token_may_be_in_a_file_saved_by_notepad(box):
    agent = box.start().agent()
    (box.dir / "token").write_text(f"\ufeff{agent.token}\r\n")
    call = json.dumps(agent.envelope("tools/list")[0])
    answer = box.cli("bridge", box.url, "--token-file", box.dir / "token", input=call).stdout
    assert "tools" in json.loads(answer)["result"]
    assert "PORTCULLIS_TOKEN" in box.cli("bridge", box.url, status=1).stderr


def test_refusals_and_bad_lines_become_errors_and_the_bridge_goes_on(box):
    bridge = Bridge(box.start().agent("claude"))
    for line, code in [("\r\n{oops", -32700), ("[1]", -32600), ("x" * (17 << 20), -32600)]:
        bridge.write(line)
        assert bridge.receive()["error"]["code"] == code
    assert "1 MiB" in bridge.rpc("tools/list", {"cursor": "x" * (2 << 20)})["error"]["message"]
    assert bridge.rpc("no/such/method")["error"]["code"] == -32601
    assert "result" in bridge.rpc("tools/list")
    box.cli("agent", "revoke", "claude")
    assert "401" in bridge.rpc("tools/list")["error"]["message"]
