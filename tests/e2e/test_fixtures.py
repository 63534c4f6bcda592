"""What each release stored, in tests/fixtures, is opened by this one."""

import json
import subprocess
import tomllib

import pytest

from harness import ROOT, Agent, HttpError, eventually
from harness.furnished import BOOT_LOG, CONFIG, PASSWORD
from harness.people import listen_for_ssh

RELEASES = sorted(path.parent for path in (ROOT / "tests/fixtures").glob("*/known.json"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def holds_what_was_stored(box, known):
    assert box.json("user", "list") == known["users"]
    assert box.http("POST", "/api/session", json.dumps({"name": "ann", "password": PASSWORD})).status == 200
    assert box.http("GET", "/api/hosts", headers=known["script"]).status == 200
    agent = Agent(box, known["tokens"]["claude"])
    with pytest.raises(HttpError, match="401"):
        Agent(box, known["tokens"]["revoked"]).list_hosts()
    assert [(secret["host"], secret["kind"]) for secret in box.json("secret", "list")] == [
        ("sw1", "password")
    ]
    assert (box.cli("public-key").stdout, box.ca_file.read_text()) == (known["public_key"], known["ca"])
    assert agent.get_config(host="sw1")["version"] == 1
    assert box.cli("config", "show", "sw1").stdout == CONFIG + "\n"
    assert (
        "15.2(7)E" in box.cli("inventory", "--stored").stdout and "test.bin" in box.cli("file", "list").stdout
    )
    for was in (request for request in known["requests"] if request["status"] != "pending"):
        now = box.json("requests", was["request_id"])
        assert all(now.get(key) == was.get(key) for key in ("status", "host", "risk", "output", "steps"))
    assert box.json("audit", "verify", "--head", known["head"])["ok"]
    assert not (box.state_dir / "damaged").exists()
    return agent


def test_this_release_has_a_fixture(box):
    assert box.cli("--version").stdout.split()[-1] in [release.name for release in RELEASES]


@each_release
def test_its_state_and_config_are_taken_up(box, release):
    known = json.loads((release / "known.json").read_text())
    config = tomllib.loads((release / "portcullis.toml").read_text())
    # Its ports were PTYs, whose names may be someone else's by now.
    hosts = {name: host | {"serial": f"unplugged-{name}"} for name, host in config["hosts"].items()}
    box.config = config | listen_for_ssh(box).config | {"hosts": hosts}
    box.state_dir.mkdir()
    subprocess.run(["tar", "-C", box.state_dir, "-oxf", release / "state-with-test-keys.tar.zst"], check=True)
    box.start()
    eventually(lambda: "looked through the stored state" in box.log)
    agent = holds_what_was_stored(box, known)

    assert [change["request_id"] for change in box.json("change", "list")] == [known["change"]]
    # A grant ends with the boot, and a request that waits expires.
    grants = box.json("grants") + [
        entry["detail"] for entry in box.json("audit", "list", "--event", "grant.ended")
    ]
    assert {grant.get("grant_id") or grant["grant"] for grant in grants} == set(known["grants"])
    waited = [request["request_id"] for request in known["requests"] if request["status"] == "pending"]
    assert {box.json("requests", request)["status"] for request in waited} <= {"pending", "expired", "stale"}
    again = agent.ask("sw1", "clear counters", reason="for the fixture", idempotency_key="execute_command")
    assert again["request_id"] == waited[0]
    assert box.cli("log", "sw1", "--raw", text=False).stdout.startswith(BOOT_LOG.encode())
    scan = subprocess.check_output(["ssh-keyscan", f"-p{box.ssh_port}", "-ted25519", "127.0.0.1"], text=True)
    assert known["host_key"].split()[1] in scan


@each_release
def test_its_backup_is_restored(box, release):
    box.cli("restore", release / "backup-with-test-keys.age", input=PASSWORD)
    restored = tomllib.loads(box.config_file.read_text())
    assert restored["rules"] == tomllib.loads((release / "portcullis.toml").read_text())["rules"]
    box.config["hosts"] = {name: {"serial": f"unplugged-{name}"} for name in restored["hosts"]}
    holds_what_was_stored(box.start(), json.loads((release / "known.json").read_text()))
