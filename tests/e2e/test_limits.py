"""Each limit takes the largest input that it allows and refuses the next, in under 256 MiB.

PORTCULLIS_FAULT_SCALE=10 has enough callers at once to pass that memory several times, were they unchecked.
"""

import base64
import contextlib
import hashlib
import itertools
import json
import os
import random
import select
import time
from concurrent.futures import ThreadPoolExecutor

import paramiko
import pytest
import websocket

from harness import ToolError, eventually
from harness.browser import Script
from harness.faults import Crowd, open_websocket, say_and_wait
from harness.people import new_key
from harness.site import site_under_the_cap

SCALE = int(os.environ.get("PORTCULLIS_FAULT_SCALE", "1"))
KIB, MIB = 1 << 10, 1 << 20
CALLS_PER_SECOND = 200


site = site_under_the_cap


def at_once(work, items):
    items = list(items)
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(work, items))


def batch(agent, count, length=0, mark=""):
    """It waits for a person."""
    steps = [{"host": "sw1", "command": f"reload {mark}{n}".ljust(length, "x")} for n in range(count)]
    return agent.request_command_execution(steps=steps, reason="test")


def test_each_argument_of_an_agent_is_taken_at_its_limit_and_refused_just_past_it(box, site):
    del box.config["rules"]
    agent, now = site.start().agent, {"reason": "test", "wait_ms": 0}
    for limit, call in [
        (4096, lambda n: agent.ask("sw1", "reload ".ljust(n, "x"))),
        (2048, lambda n: agent.ask("sw1", "reload", reason="x" * n)),
        (2048, lambda n: agent.ask_human(host="sw2", message="x" * n, wait_ms=0)),
        (256, lambda n: agent.ask("sw1", "reload now", idempotency_key="x" * n)),
        (256, lambda n: agent.send_keys(host="sw1", keys=["Space"] * n, **now)),
        (1000, lambda n: batch(agent, n)),
        (1000, lambda n: agent.apply_change(host="sw3", lines=["ntp server 192.0.2.1"] * n, **now)),
        (3600, lambda n: agent.apply_change(host="sw4", lines=["no cdp run"], confirm_within_s=n, **now)),
        (1440, lambda n: agent.request_access(hosts=["sw1"], max_risk="low", minutes=n, **now)),
        (1024, lambda n: agent.search_log(host="sw1", pattern="x" * n)),
        (1024, lambda n: agent.read_console(host="sw1", expect="x" * n, wait_ms=0)),
    ]:
        with pytest.raises(ToolError, match=str(limit)):
            call(limit + 1)
        assert call(limit).get("status", "pending") == "pending", limit
    with pytest.raises(ToolError, match="size limit"):
        agent.search_log(host="sw1", pattern=r"(\w{100}){100}")
    assert all(switch.received == b"" for switch in site.switches.values())


def test_what_one_caller_may_hold_open_is_counted(box, site):
    box.config["hosts"]["program"] = {"command": ["busybox", "sh"], "agent_access": "gated"}
    agent, script = site.start().agent, site.script
    with Crowd(box) as crowd:
        transport = crowd.over_ssh(site.user)
        for limit, take, refusal in [
            (32, lambda n: agent.ask("sw1", f"reload {n}"), ToolError),
            (31, lambda n: script("POST", "passes", label=f"t{n}"), AssertionError),
            (32, lambda n: transport.open_session(), paramiko.ChannelException),
            (128, lambda n: open_websocket(box, script, "live"), websocket.WebSocketBadStatusException),
        ]:
            held = [take(n) for n in range(limit)]
            with pytest.raises(refusal):
                take(len(held))


def test_agents_can_fill_the_queue_but_for_the_places_kept_for_people(box, site):
    box.config["hosts"]["sw2"]["idle_timeout_s"] = 600
    agents = [site.start().agent] + [box.agent(f"agent{n}") for n in range(3)]
    print_for(site, "sw2", b"working")
    for agent, room in zip(agents, [255, 256, 256, 232], strict=True):
        for number in range(room):
            assert agent.ask("sw2", f"show item {number}")["status"] == "running"
            time.sleep(1 / CALLS_PER_SECOND)
        with pytest.raises(ToolError, match="256 unfinished" if room > 232 else "1000 unfinished"):
            agent.ask("sw2", "show one more")
    site.check_that_people_get_in()


def test_an_agent_may_hold_64_terminals(box, site):
    box.config["hosts"]["program"] = {"command": ["busybox", "sh"], "agent_access": "gated"}
    agent = site.start().agent
    held = [agent.create_terminal(host="program")["terminal_id"] for _ in range(64)]
    with pytest.raises(ToolError, match="64 terminals"):
        agent.create_terminal(host="program")
    agent.close_terminal(terminal_id=held[0])
    assert agent.create_terminal(host="program")["terminal_id"] not in held


def test_users_and_their_keys_are_counted(box, site):
    script = site.start().script
    keys = [new_key(box.dir / f"key{n}").read_text() for n in range(65)]
    script("POST", "users/bob", role="viewer", ssh_keys=keys[:64])
    assert "65 SSH keys" in script.send("PATCH", "users/bob", ssh_keys=keys[64:]).text
    if SCALE > 1:
        for number in range(998):
            script("POST", f"users/user{number}", role="viewer", ssh_keys=keys[:1])
        assert "1001 users" in box.cli("user", "add", "eve", "--role", "viewer", status=1).stderr
    site.check_that_people_get_in()


def test_each_input_of_a_person_is_taken_at_its_limit_and_refused_just_past_it(box, site):
    site.start()
    config = box.config_file.read_text()

    def check_config(size):
        box.config_file.write_text(f"{config}#".ljust(size, "x"))
        return box.cli("check", status=None)

    def add_user(name, password):
        return box.cli(
            "user", "add", name, "--role", "viewer", "--password-stdin", input=password, status=None
        )

    for limit, named, run in [
        (64, "64", lambda n: box.cli("agent", "add", "a" * n, status=None)),
        (KIB, "1 KiB", lambda n: add_user("bob", "p" * n)),
        (
            16 * KIB,
            "16 KiB",
            lambda n: box.cli("secret", "set", "sw1", "password", input="s" * n, status=None),
        ),
        (MIB, "1 MiB|1024 KiB", check_config),
    ]:
        refused = run(limit + 1)
        assert refused.returncode and any(name in refused.stderr for name in named.split("|")), refused.stderr
        assert run(limit).returncode == 0
    terminal = open_websocket(box, site.script, "hosts/sw1/console?mode=take")
    with pytest.raises((websocket.WebSocketConnectionClosedException, ConnectionError)):
        terminal.send_binary(b"x" * (MIB + 1))
        while terminal.recv():
            pass
    assert site.switches["sw1"].received == b""


def test_a_body_of_many_small_values_or_from_a_stranger_has_a_lower_limit(box, site):
    agent = site.start().agent

    def list_tools(values):
        message, headers = agent.envelope("tools/list", {"_meta": {"padding": [{"": 0}] * (values // 2)}})
        return box.http("POST", "/mcp", json.dumps(message, separators=",:"), headers)

    assert {answer.status for answer in at_once(list_tools, [19_900] * 4 * SCALE)} == {200}
    for answer in at_once(list_tools, [20_002] + [280_000] * 4 * SCALE):
        assert answer.status == 413 and "20000 JSON values" in answer.text
    answer = box.http("POST", "/api/session", "{}".ljust(32 * KIB + 1))
    assert answer.status == 413 and "32 KiB" in answer.text


def test_large_bodies_that_never_end_keep_nobody_out(box, site):
    _, headers = site.start().agent.envelope("tools/list")
    with Crowd(box) as crowd:

        def stall(number):
            path, credential = ("/mcp", headers) if number % 2 else ("/api/session", {})
            # The daemon may stop reading, or hang up.
            with contextlib.suppress(OSError):
                connection = crowd.http(
                    "POST", path, credential | {"Content-Length": MIB}, secure=number % 4 < 2
                )
                connection.settimeout(1)
                connection.sendall(b" " * (MIB - 1))

        at_once(stall, range(48 * SCALE))
        site.check_that_people_get_in()
        assert site.script("POST", "files/piece", offset=0, total=99_999, base64="AAAA" * 33_333)["sha256"]
        assert site.agent.run("sw2", "show version")["status"] == "done"


def test_unfinished_requests_are_limited_in_size_and_small_ones_still_get_in(box, site):
    agents = [site.start().agent] + [box.agent(f"agent{n}") for n in range(5 if SCALE > 1 else 0)]
    for agent in agents:
        with pytest.raises(
            ToolError, match="unfinished requests would pass the limit of (4|16) MiB"
        ) as refused:
            for number in range(32):
                batch(agent, 250, 4000, mark=number)
        assert agent.run("sw2", "show version")["status"] == "done"
    assert ("16 MiB" if SCALE > 1 else "4 MiB") in str(refused.value)
    assert len(site.script("GET", "requests")) == len(box.json("requests")) > 1


def print_for(site, host, output):
    """Starts a command that prints this and goes on running."""
    switch = site.switches[host]
    switch.replies["show all"] = lambda _: None
    request = site.agent.ask(host, "show all")
    switch.wait_for(b"show all\r")
    say_and_wait(site.vitals, host, switch, output)
    return request


@pytest.mark.skipif(SCALE == 1, reason="it takes an optimised build")
def test_running_requests_share_their_room_for_output_and_say_so(box, site):
    site.switches |= {
        f"big{n}": box.device(f"big{n}", profile="cisco-ios", idle_timeout_s=600) for n in range(20)
    }
    agent, hosts = site.start().agent, [host for host in site.switches if host.startswith("big")]
    requests = [print_for(site, host, (b"x" * 1022 + b"\r\n") * 15 * KIB) for host in hosts]
    assert agent.run("sw1", "show version")["output"] == "Test OS 1.0"
    for host in hosts:
        site.switches[host].say(f"{host}#")
    results = [agent.finish(request) for request in requests]
    assert [result.get("truncated", False) for result in results] == [False] * 3 + [True] * 17
    assert "48 MiB" in results[-1]["notice"] and {result["status"] for result in results} == {"done"}


def test_a_line_that_never_ends_is_cut_and_large_pages_that_nobody_takes_are_dropped(box, site):
    agent = site.start().agent
    request = print_for(site, "sw2", b'"' * (2 * MIB + 5) + b"\r\nsw2#")
    assert agent.finish(request)["status"] == "done"
    page = {"request_id": request["request_id"], "max_bytes": MIB}
    assert agent.get_request(**page)["output"] == '"' * MIB
    with Crowd(box) as crowd:
        for _ in range(10 * SCALE):
            assert crowd.call(agent, "get_request", **page).recv(12) == b"HTTP/1.1 200"
        site.check_that_people_get_in()


def test_logs_that_nobody_reads_are_limited_and_following_one_holds_no_thread(box, site):
    site.start().flood(2 * MIB)
    site.switches["sw1"].say("hello\n")
    with Crowd(box) as crowd:
        transport = crowd.over_ssh(site.user)
        followers = [transport.open_session() for _ in range(30)]
        for follower in followers:
            follower.exec_command("log sw1 --raw --follow")
            assert follower.recv(5) == b"hello"
        assert site.vitals.counts()["threads"] < len(followers) + os.cpu_count()
        stalled = [crowd.over_ssh(site.user).open_session(window_size=1 << 15) for _ in range(6)]
        for reader in stalled:
            reader.exec_command("log noisy --raw")
            assert reader.recv(1)
        assert "6 to one person" in site.user.ssh("log sw1", status=1).stderr
        assert "hello" in box.cli("log", "sw1").stdout
        site.check_that_people_get_in()
    assert "hello" in site.user.ssh("log sw1").stdout


def test_only_a_few_large_expressions_are_waited_for_at_once(box, site):
    agent, large = site.start().agent, {"host": "sw1", "expect": r"\w{20}", "wait_ms": 50_000}
    with Crowd(box) as crowd:
        waits = [crowd.call(agent, "read_console", **large) for _ in range(12 * SCALE)]
        eventually(lambda: len(select.select(waits, [], [], 0)[0]) == len(waits) - 8, "all but 8 to end")
        with pytest.raises(ToolError, match="8 expressions"):
            agent.read_console(**large)
        assert agent.read_console(host="sw1", expect=r"\w+#", wait_ms=0)["matched"] is False


@pytest.mark.skipif(SCALE == 1, reason="it takes an optimised build")
def test_a_history_of_the_largest_requests_can_be_listed(box, site):
    site.start()
    # One agent may not store this much in a day.
    each, count = 20, 20 * SCALE
    for agent in [box.agent(f"agent{n}") for n in range(SCALE)]:
        for number in range(each):
            agent.cancel_request(request_id=batch(agent, 250, 4000, mark=number)["request_id"])
        assert len(agent.get_command_history(limit=200)["requests"]) == each
    *_, first = entries = site.script("GET", "audit?event=request.submitted&limit=1000")
    assert (
        len(entries) == count and len(entries[0]["detail"]["steps"]) == 250 and "left_out" in first["detail"]
    )
    assert len(site.script("GET", f"audit?request_id={first['request_id']}")[-1]["detail"]["steps"]) == 250


def test_the_memory_that_checks_a_password_is_given_back(box, site):
    before = site.start().vitals.heap_mib
    at_once(lambda _: Script(box, "ann"), range(6))
    assert site.vitals.heap_mib < before + 16


def test_files_of_the_largest_size_come_in_together_and_are_never_held_whole(box, site):
    agent, size = site.start().agent, 64 * MIB if SCALE > 1 else 2 * MIB
    content = random.Random(1).randbytes(size)
    paths = [box.dir / f"image{n}" for n in range(5)]
    for path in paths:
        path.write_bytes(content)
    added = at_once(lambda path: box.json("file", "add", path), paths)
    assert {file["sha256"] for file in added} == {hashlib.sha256(content).hexdigest()}
    asked = {"file": "image0", "protocol": "ymodem", "reason": "test", "wait_ms": 0}
    assert {it["status"] for it in at_once(lambda h: agent.send_file(host=h, **asked), site.switches)} == {
        "pending"
    }
    piece = {"offset": 0, "base64": base64.b64encode(b"x").decode()}
    assert "64 MiB" in site.script("POST", "files/over", 400, total=64 * MIB + 1, **piece)["error"]["problem"]
    if SCALE > 1:
        paths[0].write_bytes(content + b"x")
        assert "64 MiB" in box.cli("file", "add", paths[0], status=1).stderr
    with Crowd(box) as crowd:
        stalled = (f"file add stalled{n}" for n in itertools.count())
        crowd.over_ssh(site.user, *itertools.islice(stalled, 7))

        def is_full():
            # A try can itself take the last place from one that stalls, so each brings another.
            crowd.over_ssh(site.user, next(stalled))
            return "8 uploads" in site.script.send("POST", "files/ninth", total=0, **piece).text

        eventually(is_full, "all places to be taken")
    eventually(lambda: site.script.send("POST", "files/ninth", total=1, **piece).status == 200)
