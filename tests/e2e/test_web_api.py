"""The JSON API, without a browser."""

import json
import re
import subprocess

import jsonschema
import pytest

from harness import eventually
from harness.browser import PASSWORD, Script, add_user

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


@pytest.fixture
def switch(box):
    return box.device("sw1", {"show running-config": "hostname sw1\n!\nend"}, profile="cisco-ios")


@pytest.fixture
def admin(box, switch):
    return Script(box, add_user(box.start()))


def operations(box):
    for path, methods in json.loads(box.http("GET", "/api/openapi.json").text)["paths"].items():
        for method, operation in methods.items():
            yield method.upper(), path, operation


def test_only_signing_in_is_open_to_strangers_and_agents(box, admin):
    as_agent = {"Authorization": f"Bearer {box.agent().token}"}
    opened = set()
    for method, path, _ in operations(box):
        for headers in ({}, as_agent):
            answer = box.http(method, "/api" + re.sub(r"\{\w+\}", "sw1", path), headers=headers)
            assert "sw1" not in answer.text
            if answer.status != 401:
                opened.add(f"{method} {path}")
    assert opened == {"GET /session", "POST /session", "POST /setup"}
    assert box.http("POST", "/mcp", "{}", admin.headers).status == 401


def test_answers_fit_the_description(box, admin):
    agent = box.agent()
    box.cli("config", "capture", "sw1")
    done, _ = agent.run("sw1", "show version"), agent.ask("sw1", "reload")
    components = json.loads(box.http("GET", "/api/openapi.json").text)["components"]
    checked = set()
    for method, path, operation in operations(box):
        content = operation["responses"].get("200", {}).get("content", {}).get("application/json")
        if method == "GET" and content and path != "/hosts/{host}/key":
            query = "?pattern=OS" * path.endswith("search")
            answer = admin("GET", path[1:].format(host="sw1", id=done["request_id"]) + query)
            jsonschema.validate(answer, {**content["schema"], "components": components})
            checked.add(path)
    assert {"/hosts", "/requests", "/requests/{id}", "/audit", "/config"} <= checked


def test_a_cookie_acts_only_from_the_boxs_own_page(box, admin):
    for method, path, more in [("POST", "/api/freeze", {}), ("GET", "/api/hosts/sw1/console", UPGRADE)]:
        for origin in ({}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}):
            assert box.http(method, path, headers=admin.cookie | origin | more).status == 403
    assert admin("GET", "health")["frozen_by"] is None
    assert box.http("GET", "/api/live", headers=admin.cookie | {"Origin": box.url} | UPGRADE).status == 101

    credentials = json.dumps({"name": "ops", "password": PASSWORD})
    cookie = box.http("POST", "/api/session", credentials, secure=True).headers["Set-Cookie"]
    assert {"HttpOnly", "SameSite=Strict", "Secure"} <= set(cookie.split("; "))
    assert "frame-ancestors 'none'" in box.http("GET", "/").headers["Content-Security-Policy"]


def test_passes_outlast_a_restart_but_not_a_sign_out_or_a_change_to_the_user(box, admin):
    other = Script(box, add_user(box, "kim", "operator"))
    assert box.http("DELETE", "/api/session", headers=admin.cookie | {"Origin": box.url}).status == 200
    for role in ("viewer", "operator"):
        admin("PATCH", "users/kim", role=role)
    other("GET", "hosts", 401)
    box.restart()
    assert admin("GET", "session")["user"]["name"] == "ops"
    assert box.http("GET", "/api/hosts", headers=admin.cookie).status == 401
    other("GET", "hosts", 401)
    secret = admin.headers["Authorization"].split()[1].encode()
    assert not any(secret in file.read_bytes() for file in box.state_dir.rglob("*") if file.is_file())


def test_roles_and_limits_to_hosts_hold(box, switch):
    box.device("secret-fw")
    viewer = Script(box, add_user(box.start(), "vic", "viewer", "--hosts", "sw1"))
    request = box.agent().ask("sw1", "show version")["request_id"]
    for path in (f"requests/{request}/approve", "freeze", "hosts/sw1/login", "agents/mine", "users/friend"):
        viewer("POST", path, 403)
    viewer("PUT", "secrets/sw1", 403, kind="password", value="x")
    viewer("PATCH", "config", 403, edits=[])
    viewer("PUT", "clock", 403, now_ms=0)
    for path in ("audit", "audit/export", "audit/verify", "config"):
        viewer("GET", path, 403)
    for path in ("recordings/secret-fw", "recordings/secret-fw/asciicast", "audit?host=secret-fw"):
        viewer("GET", path, 404)
    assert [host["name"] for host in viewer("GET", "hosts")] == viewer("GET", "recordings") == ["sw1"]
    assert switch.received == b""


def test_bad_input_is_named_and_changes_nothing(admin):
    admin("PUT", "secrets/sw1", kind="password", value="hunter2-hunter2")
    assert "`value`" in admin("PUT", "secrets/sw1", 400, kind="password")["error"]["problem"]
    assert "action" in admin("POST", "hosts/sw1/power", 400, action="explode")["error"]["problem"]
    assert "0 baud" in admin("POST", "hosts/sw1/baud", 400, rate=0)["error"]["problem"]
    assert "yesterdayish" in admin("GET", "audit?since=yesterdayish", 400)["error"]["problem"]
    assert admin("GET", "secrets") == [{"host": "sw1", "kind": "password", "user": ""}]
    assert admin("POST", "panel/press", 403)["error"]["code"] == "forbidden"


def test_a_removed_hosts_recording_downloads_as_text_and_as_an_asciicast(box, switch, admin):
    switch.say("\x1b[31m起動\x1b[0m\x1b[6n\nready\n")
    eventually(lambda: admin("GET", "recordings/sw1/search?pattern=ready")["total"])
    admin("PATCH", "config", edits=[{"edit": "remove_host", "name": "sw1"}])
    assert admin("GET", "recordings") == ["sw1"]
    assert "起動\nready\n" in admin.send("GET", "recordings/sw1/text").text
    header, *events = map(json.loads, admin.send("GET", "recordings/sw1/asciicast").text.splitlines())
    assert header["version"] == 2
    assert "".join(text for _, kind, text in events if kind == "o") == "\x1b[31m起動\x1b[0m\r\nready\r\n"
    assert box.cli("audit", "export").stdout.startswith(admin.send("GET", "audit/export").text)


def test_the_log_is_filtered_by_text_and_by_power(box):
    box.config["gpio"] = {"simulated": True}
    box.device("sw1", power={"gpio": 23, "active": "high", "wiring": "normally-closed"})
    admin = Script(box, add_user(box.start()))
    assert admin("POST", "hosts/sw1/power", action="off")["status"] == "done"
    box.agent().ask("sw1", 'description "Uplink"')
    for query, command in [("event=power.", "power off"), ("text=%22uplink", 'description "Uplink"')]:
        assert {entry["detail"]["command"] for entry in admin("GET", f"audit?{query}")} == {command}


def test_the_demo_starts_with_its_devices_online(box):
    demo = box.spawn("demo", "--json", stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    config = json.loads(demo.stdout.readline())["config"]
    events = box.cli("--config", config, "audit", "export").stdout
    demo.terminate()
    demo.wait()
    assert "box.started" in events and "host.offline" not in events
