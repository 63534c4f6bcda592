"""What the listener refuses, on every route."""

import contextlib
import json
import socket

import pytest

from harness import PATIENCE, HttpError

MIB = 1 << 20


def list_tools(agent, headers=None, pad_to=0, chunked=False, secure=False):
    """A header that is given as None is left out."""
    message, usual = agent.envelope("tools/list")
    body = json.dumps(message).ljust(pad_to).encode()
    headers = {name: value for name, value in (usual | (headers or {})).items() if value is not None}
    return agent.box.http("POST", "/mcp", iter([body]) if chunked else body, headers, secure)


def test_health_needs_no_token_and_tells_nothing_else(box):
    box.device("secret-name")
    box.start()
    assert [box.http("GET", "/healthz", secure=secure).text for secure in (False, True)] == ["ok\n"] * 2


@pytest.mark.parametrize("secure", [False, True])
def test_every_call_needs_a_good_token_even_on_loopback(box, secure):
    agent = box.start().agent()
    for wrong in [None, "", "Bearer", "Bearer wrong", f"Bearer {agent.token}x", f"Basic {agent.token}"]:
        response = list_tools(agent, {"Authorization": wrong}, secure=secure)
        assert (response.status, response.headers["WWW-Authenticate"]) == (401, "Bearer"), wrong
        assert "token" in response.text
    assert list_tools(agent, {"Authorization": f"bearer  {agent.token}"}, secure=secure).status == 200


def test_a_revoked_token_stops_working_on_a_connection_that_is_already_open(box):
    agent = box.start().agent("claude")
    message, headers = agent.envelope("tools/list")
    with contextlib.closing(box.connect()) as connection:

        def status():
            connection.request("POST", "/mcp", json.dumps(message), headers)
            response = connection.getresponse()
            response.read()
            return response.status

        assert status() == 200
        box.cli("agent", "revoke", "claude")
        assert status() == 401
    with pytest.raises(HttpError, match="401"):
        agent.list_hosts()


def test_only_the_boxs_own_names_are_served(box):
    agent = box.start().agent()
    for host in ["localhost:1234", "[::1]", f"{socket.gethostname().split('.')[0]}.local".upper()]:
        assert list_tools(agent, {"Host": host}).status == 200, host
    for host in ["oob.example.net", "localhost.example.net", "example.net@localhost", "203.0.113.9", ""]:
        assert list_tools(agent, {"Host": host}).status == 403, host
        for path in ["/healthz", "/ca.pem", "/elsewhere"]:
            response = box.http("GET", path, headers={"Host": host}, secure=True)
            assert response.status == 403 and "[listen]" in response.text

    box.config["listen"]["names"] = ["oob.example.net"]
    box.reload()
    assert list_tools(agent, {"Host": "oob.example.net"}).status == 200


def test_only_the_boxs_own_page_may_call_it_from_a_browser(box):
    agent = box.start().agent()
    assert list_tools(agent, {"Origin": box.url}).status == 200
    assert list_tools(agent, {"Origin": box.https_url}, secure=True).status == 200
    downgraded = box.https_url.replace("https", "http")
    for origin in ["https://example.net", "null", "https://127.0.0.1:1", downgraded, ""]:
        response = list_tools(agent, {"Origin": origin}, secure=True)
        assert response.status == 403 and "Origin" in response.text, origin
        assert box.http("GET", "/healthz", headers={"Origin": origin}).status == 403


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_over_one_mib_is_refused_by_name(box, chunked):
    agent = box.start().agent()
    assert list_tools(agent, pad_to=MIB, chunked=chunked).status == 200
    for size in [MIB + 1, 16 * MIB]:
        response = list_tools(agent, pad_to=size, chunked=chunked)
        assert response.status == 413 and "1 MiB" in response.text


def test_an_oversized_body_is_refused_before_it_is_sent(box):
    assert box.start().http("POST", "/mcp", headers={"Content-Length": str(1 << 40)}).status == 413


def test_malformed_json_is_refused_and_the_next_call_works(box):
    agent = box.start().agent()
    _, headers = agent.envelope("tools/list")
    for body in [b"", b"{", b"\xff\xfe", b"[]", b"[" * 100_000, b'{"a":' * 100_000]:
        assert 400 <= box.http("POST", "/mcp", body, headers).status < 500, body[:10]
    assert agent.list_hosts()["hosts"] == []


def test_stalled_strangers_cannot_lock_an_agent_out(box):
    agent = box.start().agent()
    with contextlib.ExitStack() as stack:
        address = ("127.0.0.1", box.https_port)
        stalled = [stack.enter_context(socket.create_connection(address, PATIENCE)) for _ in range(400)]
        assert list_tools(agent, secure=True).status == 200
        assert stalled[0].recv(1) == b""


def test_plain_http_on_the_https_port_is_pointed_the_right_way(box):
    agent = box.start().agent()
    box.http_port = box.https_port
    response = box.http("GET", "/healthz")
    assert (response.status, response.headers["Location"]) == (307, f"{box.https_url}/healthz")
    response = list_tools(agent)
    assert response.status == 400 and f"{box.https_url}/mcp" in response.text
