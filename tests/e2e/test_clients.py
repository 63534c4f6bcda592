"""The official MCP clients, set up with exactly what `agent add` prints."""

import contextlib
import json
import os
import subprocess
import sys

import pytest

from harness import BINARY, PATIENCE, ROOT

CLIENTS = {
    "python": [sys.executable, ROOT / "tests/e2e/clients/official.py"],
    "typescript": [ROOT / "node_modules/.bin/node", ROOT / "tests/e2e/clients/official.ts"],
}


def snippet(agent, client):
    return next(snippet["text"] for snippet in agent.details["setup"] if snippet["client"] == client)


@contextlib.contextmanager
def connected(box, language, way, mode="auto"):
    """Yields a function that calls a tool, with the negotiated revision as its `revision`."""
    agent = box.agent()
    env = {"HOME": str(box.dir), "PATH": os.pathsep.join([os.path.dirname(BINARY), os.environ["PATH"]])}
    server = json.loads(snippet(agent, {"https": "Cursor", "bridge": "Claude Desktop"}[way]))
    server = server["mcpServers"]["portcullis"]
    assert f"{box.https_url}/mcp" in json.dumps(server)
    if way == "https":
        subprocess.run(["sh", "-c", snippet(agent, "Certificate")], env=env, check=True)
        [ca_file] = (box.dir / ".portcullis").iterdir()
        env |= {"NODE_EXTRA_CA_CERTS": str(ca_file), "SSL_CERT_FILE": str(ca_file)}
    else:
        server["command"] = BINARY
    command = [*CLIENTS[language], json.dumps(server), mode]
    client = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def call(tool, **arguments):
        print(json.dumps({"name": tool, "arguments": arguments}), file=client.stdin, flush=True)
        result = json.loads(client.stdout.readline())
        assert not result.get("isError"), result
        assert json.loads(result["content"][0]["text"]) == result["structuredContent"]
        return result["structuredContent"]

    try:
        call.revision = json.loads(client.stdout.readline())
        yield call
        client.stdin.close()
        assert client.wait(PATIENCE) == 0
    finally:
        client.kill()


def approved(box, call, request):
    box.cli("approve", request["request_id"])
    return call("get_request", request_id=request["request_id"], wait_ms=50_000)


@pytest.mark.parametrize("mode, revision", [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
@pytest.mark.parametrize("way", ["https", "bridge"])
@pytest.mark.parametrize("language", CLIENTS)
def test_a_command_runs_once_a_person_approves_it(box, language, way, mode, revision):
    switch, shell = box.device("sw1"), box.shell("sh1")
    with connected(box.start(), language, way, mode) as call:
        assert call.revision == revision
        assert {host["name"] for host in call("list_hosts")["hosts"]} == {"sw1", "sh1"}

        request = call("execute_command", host="sw1", command="show version", reason="test", wait_ms=0)
        assert (request["status"], switch.received) == ("pending", b"")
        result = approved(box, call, request)
        assert (result["status"], result["output"].strip()) == ("done", "Test OS 1.0")
        assert switch.commands == ["show version"]

        (box.dir / "word").write_text("日本語")
        command = "echo $((6 * 7)) $(cat word) | tee -a ran"
        request = call("execute_command", host="sh1", command=command, reason="test", wait_ms=0)
        assert (request["status"], shell.received) == ("pending", b"")
        result = approved(box, call, request)
        assert (result["status"], result["output"].strip()) == ("done", "42 日本語")
        assert (box.dir / "ran").read_text() == "42 日本語\n"


@pytest.mark.parametrize("way", ["https", "bridge"])
@pytest.mark.parametrize("language", CLIENTS)
def test_a_connected_client_and_its_pending_request_survive_a_restart(box, language, way):
    switch = box.device("sw1")
    with connected(box.start(), language, way) as call:
        request = call("execute_command", host="sw1", command="show version", reason="test", wait_ms=0)
        box.kill()
        box.start()
        assert call("get_request", request_id=request["request_id"], wait_ms=0)["status"] == "pending"
        assert approved(box, call, request)["status"] == "done"
        assert switch.commands == ["show version"]
