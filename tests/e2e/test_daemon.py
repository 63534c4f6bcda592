"""The daemon's life: its config, its ports, its recordings and its audit log."""

import hashlib
import json
import os
import signal
import sqlite3
import stat
import subprocess
import termios
from pathlib import Path

from harness import Agent, Device, eventually


def state_of(box, name):
    return next(host for host in box.json("hosts") if host["name"] == name)["console"]["state"]


def test_init_writes_a_config_that_passes_check_and_never_overwrites(box):
    new = box.dir / "etc/new.toml"
    box.cli("init", "--config", new)
    box.cli("check", "--config", new)
    new.write_text("[hosts.sw1]\nserial = '/dev/ttyS9'\nbuad = 9600\n")
    box.cli("init", "--config", new, status=1)
    error = box.cli("check", "--config", new, status=1).stderr
    assert f"{new}:3: unknown key `buad`. Did you mean `baud`?" in error
    box.cli("frobnicate", status=2)
    assert "not running" in box.cli("hosts", status=1).stderr


def test_a_reload_touches_only_what_changed_and_a_bad_one_nothing(box):
    kept, changed = box.device("sw1"), box.device("sw2")
    agent = box.start().agent()
    waiting = agent.ask("sw1", "show version")
    box.config["hosts"]["sw2"]["baud"] = 19200
    box.device("sw3")
    box.reload()
    eventually(lambda: termios.tcgetattr(changed.master)[4] == termios.B19200)
    eventually(lambda: [host["console"]["state"] for host in box.json("hosts")] == ["unknown"] * 3)

    assert "unknown key `hots`" in box.reload(f"state_dir = '{box.state_dir}'\n[hots.sw1]\n")
    assert "hots" in box.cli("reload", status=1).stderr
    assert (len(box.json("hosts")), kept.received, changed.received) == (3, b"", b"")
    assert box.json("audit", "list", "--host", "sw1", "--event", "host") == []
    box.cli("approve", waiting["request_id"])
    assert agent.finish(waiting)["status"] == "done"


def test_an_approval_does_not_follow_a_name_to_another_port(box):
    box.device("sw1")
    agent = box.start().agent()
    request = agent.ask("sw1", "reload")
    other = box.device("sw1")
    box.reload()
    box.cli("approve", request["request_id"], status=1)
    assert (agent.finish(request)["status"], other.received) == ("stale", b"")


def test_a_missing_port_stops_nothing_and_is_picked_up_when_it_comes(box):
    box.device("sw1")
    link = box.dir / "adapter"
    late = box.attach("sw2", Device({"hang": lambda _: None}), serial=str(link))
    agent = box.start().agent()
    assert state_of(box, "sw2") == "offline"
    assert agent.ask("sw2", "show version")["status"] == "blocked"
    assert agent.run("sw1", "show version")["status"] == "done"
    link.symlink_to(late.path)
    eventually(lambda: state_of(box, "sw2") != "offline")
    request = agent.ask("sw2", "hang")
    box.cli("approve", request["request_id"])
    late.wait_for(b"hang\r")
    link.unlink()
    late.close()
    result = agent.finish(request)
    assert (result["status"], result["console"]["state"]) == ("unknown", "offline")


def test_line_settings_reach_the_port_and_closing_it_leaves_dtr_up(box):
    switch = box.device(baud=57600, stop_bits=2, flow_control="hardware")
    box.start()
    _, _, flags, _, speed, _, _ = termios.tcgetattr(switch.master)
    assert speed == termios.B57600
    assert flags & (termios.CSTOPB | termios.CRTSCTS | termios.HUPCL) == termios.CSTOPB | termios.CRTSCTS


def test_a_console_is_recorded_exactly_with_nobody_watching_and_gets_no_bytes(box):
    switch = box.device()
    box.start()
    printed = b"link down\r\n\x1b]52;c;x\x07" + bytes(range(256)) + b"\x18\r\nlink up\r\n"
    switch.say(printed)
    eventually(lambda: box.cli("log", "sw1", "--raw", text=False).stdout == printed)
    box.restart()
    follower = box.spawn("log", "sw1", "--grep", "^link", "--follow", stdout=subprocess.PIPE)
    switch.say("fan ok\nlink flaps\n")
    assert [follower.stdout.readline().split()[-1] for _ in range(3)] == [b"down", b"up", b"flaps"]
    assert box.cli("log", "sw1", "--since", "2999-01-01").stdout == ""
    box.stop()
    assert box.cli("log", "sw1", "--raw", text=False).stdout == printed + b"fan ok\r\nlink flaps\r\n"
    assert "\x1b" not in box.cli("log", "sw1", "--since", "1h").stdout
    assert switch.received == b""


def test_reading_needs_no_approval_sends_nothing_and_is_audited_in_few_entries(box):
    switch = box.device()
    agent = box.start().agent()
    cursor = agent.read_console(host="sw1")["cursor"]
    switch.say("".join(f"line {n}\n" for n in range(60_000)) + "login: ")
    assert agent.read_console(host="sw1", cursor=cursor, expect="login:")["matched"]
    first = agent.read_console(host="sw1", cursor=cursor)
    second = agent.read_console(host="sw1", cursor=first["cursor"])
    lines = (first["output"] + "\n" + second["output"]).split("\n")
    assert first["more"] and lines == [f"line {n}" for n in range(len(lines))]
    assert first["screen"].endswith("line 59999\nlogin:")
    (found,) = agent.search_log(host="sw1", pattern="^line 4242$", since="1h")["matches"]
    assert agent.read_console(host="sw1", cursor=found["cursor"])["output"].startswith("line 4242\nline 4243")
    box.stop()
    reads = box.json("audit", "list", "--event", "console.read")
    assert sum(entry["detail"].get("repeats", 1) for entry in reads) == 5 > len(reads)
    assert switch.received == b""


def test_secrets_are_masked_in_all_that_agents_read_and_in_the_audit_log(box):
    secret, stored = "Zq81-public-x", "t0p-Secret-pw"
    config = f"snmp-server community {secret} RO\nbanner {stored}"
    switch = box.device("sw1", {"show running-config": config}, user="ops")
    box.write_config()
    box.cli("secret", "set", "sw1", "password", input=f"\ufeff{stored}\r\n")
    agent = box.start().agent()
    seen = [agent.run("sw1", "show running-config"), agent.run("sw1", f"snmp-server community {secret} RW")]
    assert seen[0]["output"] == "snmp-server community <masked> RO\nbanner <masked>"
    recorded = box.cli("log", "sw1", "--raw", text=False).stdout
    seen += [agent.read_console(host="sw1", cursor=at) for at in (0, recorded.index(secret.encode()))]
    seen += [agent.get_command_history(), agent.search_log(host="sw1", pattern="community|banner")]
    seen += [box.cli("audit", "export").stdout, box.log]
    assert secret not in str(seen) and stored not in str(seen)
    assert agent.search_log(host="sw1", pattern="Zq81")["total"] == 0
    assert switch.commands[-1] == f"snmp-server community {secret} RW"
    box.stop()
    assert stored.encode() not in (box.state_dir / "state.db").read_bytes()
    for name, mode in [("secrets.key", 0o600), ("state.db", 0o600), ("recordings", 0o700)]:
        assert stat.S_IMODE((box.state_dir / name).stat().st_mode) == mode


def test_the_export_can_be_checked_by_anyone_and_verify_finds_damage_with_the_daemon_stopped(box):
    box.device()
    box.start().agent().run("sw1", "show version", reason="a fine reason")
    assert stat.S_IMODE((box.state_dir / "control.sock").stat().st_mode) == 0o660
    box.stop()
    previous = ""
    for line in box.cli("audit", "export").stdout.splitlines():
        entry, hashed = json.loads(line), line[: line.rindex(',"hash":')] + "}"
        assert (entry["prev"], entry["hash"]) == (previous, hashlib.sha256(hashed.encode()).hexdigest())
        previous = entry["hash"]
    head = box.json("audit", "verify")["head"]
    assert head.endswith(previous) and head in box.log
    database = box.state_dir / "state.db"
    database.write_bytes(database.read_bytes().replace(b"a fine reason", b"a fake reason"))
    assert "has been changed" in box.cli("audit", "verify", "--head", head, status=1).stderr


def test_when_the_audit_log_cannot_be_written_agents_are_refused_and_people_are_not(box):
    switch = box.device()
    box.rule(max_risk="low")
    agent = box.start().agent()
    with sqlite3.connect(box.state_dir / "state.db") as db:
        db.execute("CREATE TRIGGER full BEFORE INSERT ON audit BEGIN SELECT RAISE(FAIL, 'disk is full'); END")
    refusal = agent.rpc(
        "tools/call",
        {"name": "execute_command", "arguments": {"host": "sw1", "command": "show version", "reason": "x"}},
    )
    assert refusal["isError"] and switch.received == b""
    assert box.cli("run", "sw1", "show", "version").stdout == "Test OS 1.0\n"
    assert "disk is full" in box.cli("status").stdout and "not stored: request.sending" in box.log
    db.execute("DROP TRIGGER full")
    db.close()
    assert agent.run("sw1", "show version")["status"] == "done"


def test_a_second_daemon_on_the_same_state_is_refused(box):
    box.start()
    assert "already running" in box.cli("serve", status=1).stderr
    assert box.json("status")["alarms"] == []


def test_the_demo_mends_its_switch_and_cleans_up(box):
    demo = box.spawn("demo", "--json", stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    details = json.loads(demo.stdout.readline())
    box.env["PORTCULLIS_CONFIG"] = details["config"]
    box.http_port = int(details["url"].split(":")[2].split("/")[0])
    agent = Agent(box, details["token"])
    assert "disabled" in agent.run("core-sw1", "show interfaces status")["output"]
    lines = ["configure terminal", "interface Gi1/0/24", "no shutdown", "end"]
    change = agent.request_command_execution(
        steps=[{"host": "core-sw1", "command": c} for c in lines], reason="mend"
    )
    box.cli("arm", change["request_id"])
    box.cli("press")
    assert agent.finish(change)["status"] == "done"
    assert "disabled" not in agent.run("core-sw1", "show interfaces status")["output"]
    assert agent.run("board1", "uname")["exit_code"] == 0
    os.kill(demo.pid, signal.SIGINT)
    assert demo.wait() == 0 and not Path(details["config"]).parent.exists()
