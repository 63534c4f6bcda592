"""A disk that is full or read-only, which is a small tmpfs in a namespace of its own, and the quota."""

import contextlib
import json
import random
import subprocess
from pathlib import Path

import pytest

import harness.box
from harness import BINARY, HttpError, ToolError, eventually
from harness.furnished import PASSWORD
from harness.people import User, listen_for_ssh


class Disk:
    """Holds the box's state folder. Only the box's own commands run where it is mounted."""

    def __init__(self, box, monkeypatch):
        box.state_dir.mkdir()
        self._mount_point = box.state_dir
        script = 'mount -t tmpfs -o size=8m none "$0" && echo mounted && exec cat'
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, box.state_dir]
        holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        box._cleanup.enter_context(holder)
        if not holder.stdout.readline():
            pytest.skip("this machine does not allow a mount namespace")
        self._enter = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]
        program = box.dir / "portcullis"
        program.write_text(f'#!/bin/sh\nexec {" ".join(self._enter)} "{BINARY}" "$@"\n')
        program.chmod(0o755)
        monkeypatch.setattr(harness.box, "BINARY", str(program))
        self.path = Path(f"/proc/{holder.pid}/root{box.state_dir}")
        box.ca_file = self.path / "tls/ca.pem"

    def remount(self, options):
        remount = ["mount", "--options-mode=ignore", "-o", f"remount,{options}", self._mount_point]
        subprocess.run([*self._enter, *remount], check=True)

    def fill(self):
        with contextlib.suppress(OSError), (self.path / "filler").open("ab", buffering=0) as filler:
            while filler.write(bytes(1 << 16)):
                pass

    def empty(self):
        (self.path / "filler").unlink()


@pytest.fixture
def disk(box, monkeypatch):
    return Disk(box, monkeypatch)


@pytest.fixture
def switch(box):
    box.rule(max_risk="low")
    return listen_for_ssh(box).device("sw1", profile="cisco-ios")


def people_reach_the_console(box, ann):
    assert box.cli("run", "sw1", "show version").stdout == "Test OS 1.0\n"
    assert ann.ssh("show version", host="sw1").stdout == "Test OS 1.0\n"
    answer = box.http("POST", "/api/session", json.dumps({"name": "ann", "password": PASSWORD}), secure=True)
    headers = {"Cookie": answer.headers["Set-Cookie"].split(";")[0]}
    assert "sw1" in box.http("GET", "/api/hosts", headers=headers, secure=True).text


def recovers(box):
    eventually(lambda: box.http("GET", "/healthz").status == 200, "the box to recover")
    assert box.json("audit", "list", "--event", "store.recovered")[-1]["detail"]["entries_only_in_journal"]
    box.cli("audit", "verify")


@pytest.mark.parametrize("ending", ["stop", "kill"])
@pytest.mark.parametrize("fault", ["full", "read-only"])
def test_a_box_that_starts_on_a_failed_disk_serves_people_and_recovers(box, disk, switch, fault, ending):
    ann = User(box, "ann", "operator", password=PASSWORD)
    agent = box.start().agent()
    getattr(box, ending)()
    disk.fill() if fault == "full" else disk.remount("ro")
    box.start()
    switch.say("printed meanwhile\n")
    people_reach_the_console(box, ann)
    assert "Agents are refused" in ann.ssh("status").stdout
    with pytest.raises(ToolError, match="stored state"):
        agent.ask("sw1", "show clock")
    assert "agent.added" in box.cli("audit", "list").stdout

    disk.empty() if fault == "full" else disk.remount("rw")
    recovers(box)
    assert agent.run("sw1", "show version")["status"] == "done" and "show clock" not in switch.commands
    assert "printed meanwhile" in box.cli("log", "sw1").stdout
    assert box.json("status")["alarms"] == []


def test_what_was_taken_away_on_a_full_disk_stays_away(box, disk, switch):
    ann, gone = User(box, "ann", "admin", password=PASSWORD), User(box, "gone", "admin")
    agent, revoked = box.start().agent(), box.agent("revoked")
    box.cli("grant", "claude", "--hosts", "sw1")
    denied = agent.ask("sw1", "reload")
    disk.fill()
    box.cli("deny", denied["request_id"])
    box.cli("user", "remove", "gone", status=1)
    box.cli("agent", "revoke", "revoked", status=1)
    box.cli("grants", "--end", box.json("grants")[0]["grant_id"])
    box.cli("freeze")
    people_reach_the_console(box, ann)
    disk.empty()
    recovers(box)
    box.kill()
    box.start()
    gone.ssh("status", status=255)
    with pytest.raises(HttpError, match="401"):
        revoked.list_hosts()
    assert box.json("status")["frozen_by"] and (box.json("grants"), box.json("requests")) == ([], [])


def test_a_damaged_database_on_a_full_disk_is_mended_once_there_is_room(box, disk, switch):
    ann = User(box, "ann", "operator", password=PASSWORD)
    box.start().stop()
    with (disk.path / "state.db").open("r+b") as database:
        database.write(b"rubbish")
    disk.fill()
    box.start()
    people_reach_the_console(box, ann)
    eventually(lambda: "mending it takes" in box.cli("status").stdout)
    disk.empty()
    recovers(box)


def test_a_first_start_on_a_full_disk_still_opens_the_consoles(box, disk, switch):
    disk.fill()
    assert box.start().cli("run", "sw1", "show version").stdout == "Test OS 1.0\n"
    disk.empty()
    recovers(box)
    assert box.agent().run("sw1", "show version")["status"] == "done"


def test_the_quota_takes_a_noisy_ports_oldest_output_and_none_of_a_quiet_ports(box):
    quiet, noisy = box.device("quiet"), box.device("noisy")
    box.config["recordings"] = {"quota_mib": 1}
    box.start()
    history, flood = (random.Random(size).randbytes(size) for size in (300_000, 3_000_000))

    def recorded(host):
        return box.cli("log", host, "--raw", text=False).stdout

    quiet.say(history)
    eventually(lambda: recorded("quiet") == history)
    noisy.say(flood)
    eventually(lambda: recorded("noisy").endswith(flood[-100:]))
    folder = box.state_dir / "recordings"

    def fits():
        with contextlib.suppress(FileNotFoundError):
            return sum(path.stat().st_size for path in folder.glob("*/*")) <= 1 << 20

    eventually(fits, "the recordings to fit the quota")
    box.stop()
    kept = recorded("noisy")
    assert recorded("quiet") == history and flood.endswith(kept) and len(kept) > 500_000
