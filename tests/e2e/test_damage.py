"""Each stored file, cut short or with one bit flipped. PORTCULLIS_DAMAGE sets how many places are tried."""

import json
import os
import random
import shutil
import sqlite3
import ssl
from contextlib import closing
from types import SimpleNamespace

import pytest

from harness import Box, HttpError, ToolError, eventually
from harness.furnished import BOOT_LOG, CONFIG, PASSWORD, furnish

ROUNDS = int(os.environ.get("PORTCULLIS_DAMAGE", "1"))
# Files of one line are damaged together, as none stands in for another.
FILES = [
    "state.db",
    "state.db-wal",
    "state.db-shm state.db.head *.spare tls/*.spare",
    "secrets.key ssh_host_ed25519_key device-login.key tls/ca.??? audit-archive/* recordings/sw1/*",
]


def cut(data, chance):
    return data[: chance.randrange(len(data))]


def flipped(data, chance):
    data = bytearray(data)
    # Most of a small database is empty space.
    data[chance.choice([at for at, byte in enumerate(data) if byte])] ^= 1 << chance.randrange(8)
    return bytes(data)


def facts(box):
    agents = [(agent["name"], agent["hosts"]) for agent in box.json("agent", "list")]
    grants = [grant | {"expires_in_s": 0} for grant in box.json("grants")]
    return [
        box.json("user", "list"),
        agents,
        grants,
        box.json("secret", "list"),
        box.cli("public-key").stdout,
    ]


@pytest.fixture(scope="module")
def used():
    """Killed, so that its last changes are only in the write-ahead log."""
    with Box() as box:
        callers = furnish(box)
        callers["ann"].ssh("status")
        box.cli("grant", "claude", "--hosts", "sw2")
        known = {"facts": facts(box), "ca": box.ca_file.read_text()}
        box.cli("freeze")
        entries = box.cli("audit", "export").stdout.splitlines()
        recorded = box.cli("log", "sw1", "--raw").stdout
        box.kill()
        (box.state_dir / "control.sock").unlink()
        shutil.copytree(box.state_dir, box.dir / "sound")
        yield SimpleNamespace(box=box, entries=entries, recorded=recorded, **known, **callers)


def reset(box):
    box.kill()
    shutil.rmtree(box.state_dir)
    shutil.copytree(box.dir / "sound", box.state_dir)


def start_and_settle(box):
    """Returns the alarms."""
    before = len(box.log)
    box.start()
    eventually(lambda: "looked through the stored state" in box.log[before:], "the search for damage")
    eventually(lambda: box.http("GET", "/healthz").status == 200, "the database to be mended")
    return " ".join(box.json("status")["alarms"])


def access_is_as_it_was(used):
    box = used.box
    assert "Version 15.2" in used.ann.ssh("show version", host="sw1").stdout
    sign_in = json.dumps({"name": "ann", "password": PASSWORD})
    assert box.http("POST", "/api/session", sign_in, secure=True).status == 200
    used.gone.ssh("status", status=255)
    with pytest.raises(HttpError, match="401"):
        used.revoked.list_hosts()
    assert box.json("status")["frozen_by"]
    assert (facts(box), box.ca_file.read_text()) == (used.facts, used.ca)


def history_is_kept_or_missed(used, alarms):
    """Returns how many entries are lost."""
    box = used.box
    lost = set(used.entries) - set(box.cli("audit", "export", status=None).stdout.splitlines())
    verdict = json.loads(box.cli("audit", "verify", "--json", status=None).stdout)
    assert ("audit entries" in alarms or "audit-archive" in alarms) == (not verdict["ok"]), (alarms, verdict)
    assert not (lost and verdict["ok"])
    shown = box.cli("config", "show", "sw1", status=None).stdout
    assert shown == CONFIG + "\n" or (shown == "" and "Lost:" in alarms)
    return len(lost)


@pytest.mark.parametrize("number", range(ROUNDS))
@pytest.mark.parametrize("harm", [cut, flipped])
@pytest.mark.parametrize("files", FILES, ids=["database", "log", "companions", "others"])
def test_the_box_starts_says_what_is_damaged_and_keeps_the_rest(used, files, harm, number):
    box, chance = used.box, random.Random(f"{files}{number}")
    reset(box)
    paths = [path for pattern in files.split() for path in sorted(box.state_dir.glob(pattern))]
    harmed = {path: harm(path.read_bytes(), chance) for path in paths if path.stat().st_size}
    for path, data in harmed.items():
        path.write_bytes(data)
    alarms = start_and_settle(box)
    access_is_as_it_was(used)
    history_is_kept_or_missed(used, alarms)

    for path, data in harmed.items():
        if path.suffix in (".key", ".pem", ".spare") or path.name.startswith("ssh_host"):
            assert f"{path.relative_to(box.state_dir)} was damaged" in alarms
            assert data in [kept.read_bytes() for kept in box.state_dir.glob(f"damaged/*/{path.name}")]
    assert bool(alarms) == bool(box.json("audit", "list", "--event", "store."))
    log = box.cli("log", "sw1", "--raw")
    assert log.stdout.startswith(used.recorded) or "warning" in log.stderr or "recordings" in files
    if "recordings" in files:
        assert "warning" in log.stderr
        whole = set(BOOT_LOG.splitlines())
        assert sum(line not in whole for line in log.stdout.splitlines() if line.startswith("boot")) <= len(
            paths
        )


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("state.db", b"sealed BLOB NOT", b"sealed BLOB NOU"),
        ("state.db-wal", b'["sw2"]', b'["sw3"]'),
        ("state.db-wal", b"agent.revoked", b"agent.revokee"),
    ],
)
def test_a_damaged_database_is_set_aside_untouched_and_all_that_is_sound_is_kept(used, file, old, new):
    box, path = used.box, used.box.state_dir / file
    reset(box)
    # The database has stale copies of what it holds, and the log a version for each commit.
    data = path.read_bytes().replace(old, new, -1 if file == "state.db" else 1)
    assert data != path.read_bytes()
    path.write_bytes(data)
    alarms = start_and_settle(box)
    assert "state.db was damaged" in alarms and "Nothing is known to be lost" in alarms
    assert (box.state_dir / "damaged/1" / file).read_bytes() == data
    access_is_as_it_was(used)
    assert history_is_kept_or_missed(used, alarms) == 0
    shutil.rmtree(box.state_dir / "damaged")
    box.cli("thaw")
    assert box.json("status")["alarms"] == [] and used.claude.run("sw1", "show version")["status"] == "done"


def test_with_the_database_gone_people_get_in_and_verify_names_the_lost_entries(used):
    box = used.box
    reset(box)
    for name in ("state.db", "state.db-wal"):
        (box.state_dir / name).unlink()
    alarms = start_and_settle(box)
    access_is_as_it_was(used)
    assert f"audit entries 5 to {len(used.entries)}" in alarms
    assert f"Entries 5 to {len(used.entries)} are missing" in box.cli("audit", "verify", status=1).stderr


def test_a_bit_that_flips_while_the_box_runs_is_not_sealed_in(used):
    box = used.box
    reset(box)
    start_and_settle(box)
    with closing(sqlite3.connect(box.state_dir / "state.db")) as database, database:
        database.execute("""UPDATE users SET hosts = '["sw*"]' WHERE name = 'vic'""")
        database.execute("UPDATE seal SET was = NULL")
    box.cli("thaw", status=1)
    eventually(lambda: "has been rebuilt" in box.cli("status").stdout)
    box.restart()
    access_is_as_it_was(used)


def test_keys_that_are_damaged_with_their_spares_still_leave_the_consoles_in_reach(used):
    box = used.box
    reset(box)
    for path in [*box.state_dir.glob("*key*"), *box.state_dir.glob("tls/*")]:
        path.write_text("rubbish")
    alarms = start_and_settle(box)
    assert all(
        name in alarms for name in ("secrets.key", "ssh_host_ed25519_key", "ca.pem", "device-login.key")
    )
    new_host = ["-oUserKnownHostsFile=/dev/null"]
    assert "Version 15.2" in used.ann.ssh("show version", host="sw1", options=new_host).stdout
    assert "BEGIN CERTIFICATE" in ssl.get_server_certificate(("127.0.0.1", box.https_port))


def test_a_damaged_upload_is_not_sent(box):
    switch = box.device()
    agent = box.start().agent()
    (box.dir / "image.bin").write_bytes(b"firmware")
    box.cli("file", "add", box.dir / "image.bin")
    (box.state_dir / "files/image.bin").write_bytes(b"firmwarE")
    with pytest.raises(ToolError, match="has been damaged"):
        agent.send_file(host="sw1", file="image.bin", protocol="xmodem", command="rx", reason="test")
    assert switch.received == b""
