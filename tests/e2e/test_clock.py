"""The wall clock jumps by years, while the daemon runs and while it is stopped."""

import contextlib
import json
import os
import sqlite3

import pytest

from harness import eventually
from harness.browser import PASSWORD, Script, add_user
from harness.clock import Clock
from harness.faults import say_and_wait
from harness.vitals import Vitals

# Years from the true time, in turn.
JUMPS = [20, -40] * int(os.environ.get("PORTCULLIS_FAULT_SCALE", "1"))


@pytest.fixture
def clock(box):
    return Clock(box)


def jump_about(box, clock):
    """Yields after each jump: first with the daemon running, and then across a restart."""
    for years in JUMPS:
        clock.set(years)
        yield
    for years in JUMPS:
        box.stop()
        clock.set(years)
        box.start(clock.env)
        yield


def sign_in(box):
    answer = box.http("POST", "/api/session", json.dumps({"name": "ops", "password": PASSWORD}))
    return {"Cookie": answer.headers["Set-Cookie"].split(";")[0]}


def is_signed_in(box, cookie):
    return box.http("GET", "/api/passes", headers=cookie).status == 200


def test_requests_grants_sessions_and_certificates_neither_end_early_nor_gain_time(box, clock):
    switch, _ = box.device("sw1"), box.device("sw2")
    box.config["schedule"] = {"capture_every_minutes": 60, "hosts": ["sw1"]}
    agent = box.start(clock.env).agent()
    add_user(box)
    cookie, pending = sign_in(box), agent.ask("sw1", "show version")
    access = agent.request_access(hosts=["sw2"], max_risk="medium", minutes=30, reason="test", wait_ms=0)
    box.cli("approve", access["request_id"])
    for _ in jump_about(box, clock):
        [request], [grant] = box.json("requests"), box.json("grants")
        assert 0 < request["expires_in_s"] <= 600 and 0 < grant["expires_in_s"] <= 1800
        assert agent.finish(agent.ask("sw2", "show version"))["status"] == "done"
        assert is_signed_in(box, cookie) and box.http("GET", "/healthz", secure=True).status == 200
        assert switch.received == b""
    box.cli("approve", pending["request_id"])
    assert agent.finish(pending)["output"] == "Test OS 1.0"
    assert agent.get_command_history(limit=200)["requests"][-1]["request_id"] == pending["request_id"]
    box.cli("audit", "verify")


def test_a_request_expires_though_the_clock_has_gone_back(box, clock):
    box.device("sw1")
    box.config["gate"] = {"request_expiry_s": 3}
    agent = box.start(clock.env).agent()
    request = agent.ask("sw1", "show version")
    clock.set(-10)
    assert agent.finish(request)["status"] == "expired"


def test_a_recording_keeps_its_order_in_every_form(box, clock):
    switch = box.device("sw1")
    script, vitals, lines = Script(box, add_user(box.start(clock.env))), Vitals(box), []
    for _ in jump_about(box, clock):
        lines.append(f"line {len(lines)}\r\n")
        say_and_wait(vitals, "sw1", switch, lines[-1].encode())
    assert box.cli("log", "sw1", "--raw", text=False).stdout.decode() == "".join(lines)
    played = script("GET", "recordings/sw1")["events"]
    assert [event["text"] for event in played if event["kind"] == "output"] == lines
    _, *cast = map(json.loads, script.send("GET", "recordings/sw1/asciicast").text.splitlines())
    assert [text for _, kind, text in cast if kind == "o"] == lines
    years = [event["at_ms"] // (365 * 86_400_000) for event in played if event["kind"] == "output"]
    assert years[0] - years[1] >= JUMPS[0] - JUMPS[1] - 1, "the clock did not jump"
    assert cast == sorted(cast, key=lambda event: event[0])


def test_the_quota_removes_what_was_recorded_first_whatever_its_date(box, clock):
    switch = box.device("sw1")
    box.config["recordings"] = {"quota_mib": 16}
    vitals, printed = Vitals(box.start(clock.env)), b""
    for years in (20, -40):
        clock.set(years)
        noise = os.urandom(12 << 20)
        say_and_wait(vitals, "sw1", switch, noise)
        printed += noise
    box.restart()
    kept = box.cli("log", "sw1", "--raw", text=False).stdout
    assert 8 << 20 < len(kept) < len(printed) and printed.endswith(kept)


def test_the_last_minutes_take_in_what_came_just_before_the_clock_was_put_forward(box, clock):
    switch = box.device("sw1")
    clock.set(-3)
    agent, vitals = box.start(clock.env).agent(), Vitals(box)
    say_and_wait(vitals, "sw1", switch, b"Kernel panic - not syncing\r\n")
    eventually(lambda: agent.get_events()["events"], "the event")
    clock.set(0)
    assert agent.search_log(host="sw1", pattern="panic", since="15m")["total"] == 1
    assert "panic" in box.cli("log", "sw1", "--since", "15m").stdout
    assert agent.get_events(since="15m")["events"] == agent.get_events()["events"]
    assert box.json("audit", "list", "--since", "15m")[0]["seq"] == 1


def test_one_session_too_many_ends_the_oldest_though_the_clock_has_gone_back(box, clock):
    add_user(box.start(clock.env))
    oldest, *_ = [sign_in(box) for _ in range(31)]
    clock.set(-10)
    latest, _ = sign_in(box), sign_in(box)
    assert is_signed_in(box, latest) and not is_signed_in(box, oldest)


@pytest.mark.parametrize(("years", "stands"), [(0, True), (5, False), (-5, False)])
def test_after_a_reboot_a_session_stands_only_if_the_clock_shows_that_it_may(box, clock, years, stands):
    add_user(box.start(clock.env))
    cookie = sign_in(box)
    box.stop()
    with contextlib.closing(sqlite3.connect(box.state_dir / "state.db")) as db, db:
        db.execute("""UPDATE settings SET value = replace(value, '"boot":"', '"boot":"earlier')""")
    clock.set(years)
    assert is_signed_in(box.start(clock.env), cookie) == stands
