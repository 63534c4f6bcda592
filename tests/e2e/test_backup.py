"""`backup` and `restore`. Each costs a key derivation, so one backup serves the whole module."""

import io
import json
import subprocess
import tarfile
from types import SimpleNamespace

import pytest

from harness import PATIENCE, Agent, Box, eventually
from harness.people import User, listen_for_ssh

PASSPHRASE = "correct horse\n"


@pytest.fixture(scope="module")
def old():
    with Box() as box:
        listen_for_ssh(box).device("sw1").say("printed before the backup\n")
        (box.dir / "profiles/notes").parent.mkdir()
        (box.dir / "profiles/README").write_text("ours")
        agent = box.start().agent()
        box.cli("secret", "set", "sw1", "password", input="hunter2-hunter2")
        owner = User(box, "owner", "admin")
        agent.run("sw1", "show version")
        pending = agent.ask("sw1", "reload")
        box.cli("grant", "claude", "--hosts", "sw1")
        file = box.dir / "box.age"
        assert json.loads(box.cli("backup", file, "--recordings", "--json", input=PASSPHRASE).stdout)["bytes"]
        yield SimpleNamespace(box=box, file=file, token=agent.token, owner=owner, pending=pending)


def agents(box):
    return [agent["name"] for agent in box.json("agent", "list")]


def restore_over_ssh(user, file):
    command = user.command("restore", "-")
    return subprocess.run(
        command, input=PASSPHRASE.encode() + file.read_bytes(), capture_output=True, timeout=PATIENCE
    )


def test_a_running_box_becomes_the_one_in_the_backup(box, old):
    listen_for_ssh(box).start().agent("displaced")
    done = box.cli("restore", old.file, input="\ufeffcorrect horse\r\n")
    assert "keeps its own [listen]" in done.stderr

    assert agents(box) == ["claude"]
    assert [host["name"] for host in Agent(box, old.token).list_hosts()["hosts"]] == ["sw1"]
    assert [secret["host"] for secret in box.json("secret", "list")] == ["sw1"]
    assert "cannot be read" not in box.log
    assert box.ca_file.read_text() == old.box.ca_file.read_text()
    assert (box.dir / "profiles/README").read_text() == "ours"
    assert "printed before the backup" in box.cli("log", "sw1").stdout
    assert (box.json("requests"), box.json("grants")) == ([], [])
    head = old.box.json("audit", "list", "--event", "backup.made")[0]
    assert box.json("audit", "verify", "--head", f"{head['seq'] - 1}:{head['prev']}")["ok"]
    assert box.json("audit", "list", "--event", "backup.restored")[0]["detail"]["replaced_head"]
    assert b"displaced" in (box.state_dir / "replaced/1/state/state.db").read_bytes()

    # The same host key answers the same user's key.
    old.owner.ssh("status")
    same_host = [
        f"-p{box.ssh_port}",
        f"-oHostKeyAlias=[127.0.0.1]:{old.box.ssh_port}",
        "-oStrictHostKeyChecking=yes",
    ]
    old.owner.ssh("status", options=same_host)


def test_both_work_with_the_daemon_stopped(box, old):
    box.cli("restore", old.file, input=PASSPHRASE)
    assert agents(box) == ["claude"]
    box.cli("backup", box.dir / "again.age", input=PASSPHRASE)
    assert (box.dir / "again.age").stat().st_mode & 0o777 == 0o600


def test_a_wrong_passphrase_or_a_damaged_file_changes_nothing(box, old):
    box.start().agent("stays")
    whole, bad = old.file.read_bytes(), box.dir / "bad.age"
    assert b"claude" not in whole
    before = box.config_file.read_text(), sorted(box.state_dir.iterdir())
    for data, passphrase, complaint in [
        (whole, "another horse", "passphrase is wrong"),
        (whole[:-1], PASSPHRASE, "damaged or cut short"),
        (b"state_dir = 1\n", PASSPHRASE, "not a backup"),
    ]:
        bad.write_bytes(data)
        assert complaint in box.cli("restore", bad, input=passphrase, status=1).stderr
    assert before == (box.config_file.read_text(), sorted(box.state_dir.iterdir()))
    assert agents(box) == ["stays"]


def test_a_failed_backup_leaves_what_was_there(old):
    whole = old.file.read_bytes()
    assert "8 characters" in old.box.cli("backup", old.file, input="short", status=1).stderr
    assert (
        "not an earlier backup"
        in old.box.cli("backup", old.box.config_file, input=PASSPHRASE, status=1).stderr
    )
    assert old.file.read_bytes() == whole


def test_over_ssh_it_is_a_stream_that_age_and_tar_can_read(old):
    named = old.box.dir / "on-the-box"
    assert "backup - > FILE" in old.owner.ssh("backup", named, input=PASSPHRASE, status=1).stderr
    assert "restore -" in old.owner.ssh("restore", old.file, input=PASSPHRASE, status=1).stderr
    assert not named.exists()
    for user in (User(old.box, "operator", "operator"), User(old.box, "partial", "admin", "--hosts", "sw1")):
        assert user.ssh("backup", "-", input=PASSPHRASE, status=1).stdout == ""

    with named.open("wb") as file:
        subprocess.run(old.owner.command("backup", "-"), input=PASSPHRASE.encode(), stdout=file, check=True)
    # age takes a passphrase only from a terminal.
    plain = old.box.dir / "plain.tar.zst"
    decrypt = ["script", "--quiet", "--return", "--command", f"age --decrypt -o {plain} {named}", "/dev/null"]
    subprocess.run(decrypt, input=PASSPHRASE.encode(), check=True, timeout=PATIENCE)
    archive = subprocess.run(["zstd", "-dc", plain], capture_output=True, check=True).stdout
    names = tarfile.open(fileobj=io.BytesIO(archive)).getnames()
    assert {"backup.json", "config/portcullis.toml", "state/state.db", "state/secrets.key"} <= set(names)
    assert "state/recordings" not in names


def test_a_restore_over_the_network_waits_for_the_button(box, old):
    box.config |= {"gpio": {"simulated": True}, "panel": {"button": 17, "deny_button": 27}}
    admin = User(listen_for_ssh(box).start(), "admin", "admin")
    for press, status, left in [(["--deny"], 1, []), ([], 0, ["claude"])]:
        restore = admin.stream("restore", "-")
        restore.type(PASSPHRASE.encode() + old.file.read_bytes())
        restore.process.stdin.close()
        restore.wait_for(b"button")
        assert agents(box) == []
        # An approved restore restarts the daemon, perhaps before the finger has lifted.
        box.cli("press", *press, status=None)
        assert restore.status() == status
        eventually(lambda: not (box.state_dir / ".restore").exists(), "the restart")
        assert agents(box) == left


def test_a_program_cannot_be_brought_onto_the_box_over_the_network(box):
    box.config["hosts"]["lab"] = {"command": ["cat"]}
    box.write_config()
    box.cli("backup", box.dir / "box.age", input=PASSPHRASE)
    del box.config["hosts"]["lab"]
    refused = restore_over_ssh(User(listen_for_ssh(box).start(), "admin", "admin"), box.dir / "box.age")
    assert refused.returncode == 1 and b"`command` host lab" in refused.stderr
    assert box.json("hosts") == []


def test_a_restore_neither_drops_an_undo_nor_brings_one_back(box):
    config = "Current configuration : 9 bytes\n!\nhostname sw\nend"
    replies = {
        "show running-config": config,
        "configure terminal revert timer 8": lambda device: setattr(device, "prompt", "sw1(config)#") or "",
        "lldp run": "",
        "end": lambda device: setattr(device, "prompt", "sw1#") or "",
        "configure confirm": "",
    }
    switch = box.device("sw1", replies, profile="cisco-ios")
    agent, file = box.start().agent(), box.dir / "box.age"
    request = agent.apply_change(host="sw1", lines=["lldp run"], reason="test", wait_ms=0)
    box.cli("approve", request["request_id"])
    assert agent.finish(request)["change"]["state"] == "awaiting_confirmation"
    box.cli("backup", file, input=PASSPHRASE)
    assert "would lose its undo" in box.cli("restore", file, input=PASSPHRASE, status=1).stderr

    assert agent.confirm_change(request_id=request["request_id"])["change"]["state"] == "confirmed"
    box.cli("restore", file, input=PASSPHRASE)
    assert box.json("change", "list") == [] and "configure revert now" not in switch.commands
