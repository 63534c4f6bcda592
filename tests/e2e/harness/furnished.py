"""A box that has been in use: with something of every kind that it stores."""

import json
import sqlite3
import subprocess
from contextlib import closing

from .browser import PASSWORD
from .people import User, listen_for_ssh
from .waiting import eventually

SECRET = "a-secret-for-tests-only"
CONFIG = (
    "Current configuration : 9 bytes\n!\nhostname sw1\n" + "".join(f"vlan {n}\n" for n in range(700)) + "end"
)
BOOT_LOG = "".join(f"boot message {number}\r\n" for number in range(9000))
REPLIES = {"show running-config": CONFIG, "show version": "Cisco IOS Software, Version 15.2(7)E"}


def furnish(box, replies=None):
    """Leaves the box running. Returns the people and agents, of whom `gone` and `revoked` have no access."""
    switch = listen_for_ssh(box).device("sw1", REPLIES | (replies or {}), profile="cisco-ios")
    box.device("sw2")
    # A small quota makes for short segments.
    box.config["recordings"] = {"quota_mib": 2}
    box.rule(max_risk="low", hosts=["sw1"])
    box.start()
    switch.say(BOOT_LOG.encode())
    eventually(lambda: list(box.state_dir.glob("recordings/sw1/*.zst")), "a closed segment")
    callers = {
        "ann": User(box, "ann", "admin", password=PASSWORD),
        "vic": User(box, "vic", "viewer", "--hosts", "sw2"),
        "gone": User(box, "gone", "admin"),
        "claude": box.agent("claude"),
        "revoked": box.agent("revoked"),
    }
    box.cli("secret", "set", "sw1", "password", input=SECRET)
    box.cli("public-key")
    assert callers["claude"].run("sw1", "show version")["status"] == "done"
    box.cli("config", "capture", "sw1")
    box.stop()
    archive(box, through=4)
    box.start()
    box.cli("user", "remove", "gone")
    box.cli("agent", "revoke", "revoked")
    return callers


def archive(box, through):
    """Does to a stopped box's first entries what the box does once it has a million."""
    lines = box.cli("audit", "export").stdout.splitlines(keepends=True)[:through]
    (box.state_dir / "audit-archive").mkdir()
    file = box.state_dir / "audit-archive/000000000001.jsonl.zst"
    subprocess.run(["zstd", "-q", "--no-check", "-o", file], input="".join(lines), text=True, check=True)
    checkpoint = json.dumps({"seq": through, "hash": json.loads(lines[-1])["hash"]})
    with closing(sqlite3.connect(box.state_dir / "state.db")) as database, database:
        database.execute("DELETE FROM audit WHERE seq <= ?", [through])
        database.execute("INSERT INTO settings VALUES ('audit_checkpoint', ?)", [checkpoint])
