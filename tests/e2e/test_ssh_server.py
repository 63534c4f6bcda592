"""Signing in over SSH, and commands and consoles there."""

import contextlib
import json
import signal
import socket
import sqlite3
import subprocess

import netmiko
import paramiko
import pytest

from harness import PATIENCE, eventually
from harness.people import SoftSecurityKey, Stream, User, dial, listen_for_ssh

PASSWORD = "correct horse battery"


@pytest.fixture
def switch(box):
    return listen_for_ssh(box).device("sw1")


def events(box, event):
    return box.json("audit", "list", "--event", event)


def test_a_command_runs_with_its_exit_status_and_the_sign_in_is_audited(box, switch):
    ann = User(box, "ann", "operator")
    box.start()
    assert json.loads(ann.ssh("hosts --json").stdout)[0]["name"] == "sw1"
    assert ann.ssh("portcullis run sw1 'show version'").stdout == "Test OS 1.0\n"
    assert ann.ssh("show version", host="sw1").stdout == "Test OS 1.0\n"
    assert "There is no host" in ann.ssh("log nowhere", status=1).stderr
    assert "not closed" in ann.ssh("log 'sw1", status=2).stderr
    ann.ssh("sh -c id", status=2)
    entry = events(box, "user.signed_in")[0]
    assert (entry["actor"], entry["detail"]["via"], entry["detail"]["from"]) == (
        "user:ann",
        "ssh",
        "127.0.0.1",
    )


def test_the_host_key_is_private_and_outlasts_a_restart(box, switch):
    ann = User(box, "ann", "viewer")
    box.start()
    ann.ssh("hosts")
    box.restart()
    ann.ssh("hosts", options=["-oStrictHostKeyChecking=yes"])
    assert (box.state_dir / "ssh_host_ed25519_key").stat().st_mode & 0o777 == 0o600
    known = subprocess.check_output(["ssh-keygen", "-lf", box.dir / "known_hosts"], text=True)
    assert known.split()[1] in box.log


def test_paths_and_commands_for_the_boxs_own_shell_reach_nothing(box, switch):
    ann = User(box, "ann", "admin")
    box.start()
    other = box.dir / "other.toml"
    other.write_text("not a config")
    assert "sw1" in ann.ssh("--config", other, "hosts").stdout
    ann.ssh("--config", other, "reload")
    for command in ["check", "serve", "demo", f"init --config {box.dir}/made"]:
        assert "only in a shell" in ann.ssh(command, status=1).stderr
    for command in [f"backup {box.dir}/made", f"restore {other}"]:
        assert ann.ssh(command, status=None).returncode != 0
    assert not (box.dir / "made").exists()


@pytest.mark.parametrize("kind", [["-trsa", "-b2048"], ["-tecdsa"]])
def test_other_kinds_of_key_sign_in_but_not_with_sha1(box, switch, kind):
    ann = User(box, "ann", "viewer", kind=kind)
    box.start()
    ann.ssh("hosts")
    ann.ssh("hosts", options=["-oPubkeyAcceptedAlgorithms=ssh-rsa"], status=255)


def test_a_security_key_signs_in(box, switch):
    ann, token = User(box, "ann"), SoftSecurityKey(box)
    box.start().cli("user", "add", "ann", "--role", "viewer", "--ssh-key", token.public_key)
    ann.ssh("hosts", options=[f"-oIdentityAgent={token.socket}", "-i", token.public_key])
    assert token.signatures == 1


def test_an_offered_key_that_is_never_signed_with_gains_nothing(box, switch):
    root, ann = User(box, "root", "admin"), User(box, "ann", "viewer")
    box.start()
    # With only the public half, OpenSSH offers the key, hears that it fits, and cannot sign.
    root.key.unlink()
    assert "Server accepts key" in root.ssh("hosts", options=["-v"], status=255).stderr
    ann.ssh("hosts", options=["-l", "root"], status=255)
    assert events(box, "user.signed_in") == []
    eventually(lambda: len(events(box, "user.sign_in_failed")) == 2)


def connect(box, source="127.0.0.1"):
    client = box._cleanup.enter_context(paramiko.Transport(dial(box, source)))
    client.start_client(timeout=PATIENCE)
    return client


def signs_in(client, name, password):
    try:
        client.auth_password(name, password, fallback=False)
    except paramiko.SSHException:
        return False
    return True


def test_a_failed_sign_in_as_one_user_leaves_nothing_for_the_next(box, switch):
    User(box, "root", "admin", password="the admin's own")
    User(box, "ann", "viewer", password=PASSWORD)
    box.start()
    client = box._cleanup.enter_context(paramiko.ServiceRequestingTransport(dial(box)))
    client.start_client(timeout=PATIENCE)
    assert not signs_in(client, "root:sw1", PASSWORD)
    assert not signs_in(client, "nobody", PASSWORD)
    assert signs_in(client, "ann", PASSWORD)
    channel = client.open_session()
    channel.exec_command("user list --json")
    assert [user["name"] for user in json.load(channel.makefile())] == ["ann"]
    failures = events(box, "user.sign_in_failed")
    assert {entry["detail"].get("user") for entry in failures} == {"root", None}


def test_guessing_is_throttled_and_does_not_shut_the_owner_out(box, switch):
    ann = User(box, "ann", "admin", password=PASSWORD)
    box.start()

    def throttled():
        assert not signs_in(connect(box), "ann", "a wrong guess")
        return any(entry["detail"].get("why") == "throttled" for entry in events(box, "user.sign_in_failed"))

    eventually(throttled, "the throttle")
    assert signs_in(connect(box, "127.0.0.2"), "ann", PASSWORD)
    ann.ssh("hosts")


def test_connections_that_never_sign_in_do_not_keep_people_out(box, switch):
    ann = User(box, "ann", "operator")
    box.start()
    console = ann.stream(host="sw1", options=["-tt"]).wait_for(b"sw1")
    idle = [dial(box) for _ in range(300)]
    ann.ssh("hosts")
    assert idle[0].makefile("rb").read() in (b"", b"SSH-2.0-Portcullis\r\n")
    console.type(b"show version\r")
    console.wait_for(b"Test OS 1.0")


def test_there_is_no_file_transfer_and_no_other_forwarding(box, switch):
    ann = User(box, "ann", "admin")
    box.start()
    assert "subsystem request failed" in ann.ssh("sftp", options=["-s"], status=255).stderr
    remote = ["-oExitOnForwardFailure=yes", "-R", f"127.0.0.1:{box.free_port()}:127.0.0.1:{box.http_port}"]
    assert "forwarding failed" in ann.ssh("hosts", options=remote, status=255).stderr
    for target in [f"127.0.0.1:{box.http_port}", "sw1:22"]:
        assert "open failed" in ann.ssh(options=["-W", target], status=255).stderr
    port, client = ann.forward(box.state_dir / "control.sock")
    with socket.create_connection(("127.0.0.1", port)):
        client.wait_for(b"administratively prohibited")


def test_with_a_terminal_lines_end_properly_and_ctrl_c_interrupts(box, switch):
    ann = User(box, "ann", "admin")
    box.start()
    follow = ann.stream("log sw1 --follow", options=["-tt"])
    switch.say("one\ntwo\n")
    follow.wait_for(b"two\r\n").type(b"\x03")
    assert follow.status() == 130
    secret = ann.stream("secret set sw1 password", options=["-tt"])
    secret.wait_for(b"Type the password for sw1").type(b"hunter2hunter2\r")
    assert secret.status() == 0 and b"hunter2" not in secret.output


def test_user_colon_host_attaches_and_no_host_gives_the_picker(box, switch):
    ann = User(box, "ann", "operator")
    box.start()
    console = ann.stream(host="sw1", options=["-tt"])
    console.type(b"show version\r")
    console.wait_for(b"Test OS 1.0")
    ann.stream("--watch", host="sw1", options=["-tt"]).wait_for(b"Test OS 1.0")
    ann.stream(options=["-tt"]).wait_for(b"sw1")
    assert "There is no host" in ann.ssh(host="sw9", status=1).stderr


def test_netmiko_logs_in_as_user_colon_host(box, switch):
    switch.replies |= {"terminal width 511": "", "terminal length 0": "", "exit": ""}
    User(box, "ann", "operator", password=PASSWORD)
    box.start()
    login = {"host": "127.0.0.1", "port": box.ssh_port, "username": "ann:sw1", "password": PASSWORD}
    # The second login is shown what the first one did.
    for version in ["Test OS 1.0", "Test OS 2.0"]:
        switch.replies["show version"] = version
        with netmiko.ConnectHandler(device_type="cisco_ios", conn_timeout=PATIENCE, **login) as session:
            assert session.send_command("show version", read_timeout=PATIENCE) == version
        eventually(lambda: "in_use_by" not in box.json("hosts")[0])


def test_people_sign_in_and_type_while_nothing_can_be_stored(box, switch):
    ann = User(box, "ann", "operator", password=PASSWORD)
    box.start()
    with contextlib.closing(sqlite3.connect(box.state_dir / "state.db")) as database:
        database.execute("BEGIN IMMEDIATE")
        assert signs_in(connect(box), "ann", PASSWORD)
        ann.stream(host="sw1", options=["-tt"]).type(b"show version\r")
        switch.wait_for(b"show version\r")
        eventually(lambda: "not stored: user.signed_in user:ann" in box.log)


def test_people_sign_in_when_the_database_can_be_read_but_not_taken_into_use(box, switch):
    ann = User(box, "ann", "operator")
    with contextlib.closing(sqlite3.connect(box.state_dir / "state.db")) as database:
        database.execute("PRAGMA user_version = 9999")
    # A later release would have written this too.
    (box.state_dir / "state.db.spare").unlink()
    box.start()
    assert "Agents are refused" in ann.ssh("status").stdout
    assert ann.ssh("show version", host="sw1").stdout == "Test OS 1.0\n"


def test_the_demo_takes_plain_ssh(box):
    demo = box.spawn("demo", "--json", stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    config = json.loads(demo.stdout.readline())["ssh_config"]
    console = Stream(box, ["ssh", "-tt", "-oBatchMode=yes", "-F", config, "guest:core-sw1@box"])
    console.type(b"\r")
    console.wait_for(b"core-sw1: you have the console").type(b"\x1dq")
    assert console.status() == 0
    demo.terminate()
    demo.wait()


def test_a_client_that_never_reads_holds_up_no_other(box, switch):
    ann = User(box, "ann", "viewer")
    box.start()
    stalled, reading = (ann.stream("--watch", host="sw1") for _ in range(2))
    switch.say("begin\n")
    stalled.wait_for(b"begin").process.send_signal(signal.SIGSTOP)
    reading.wait_for(b"begin")
    flood = b"".join(b"%078d\r\n" % line for line in range(100_000))
    switch.say(flood)
    reading.wait_for(flood[-80:])
    assert flood in reading.output


@pytest.mark.parametrize(
    "change", ["remove ann", "set ann --role viewer", "set ann --remove-ssh-key ann-key"]
)
def test_taking_rights_away_ends_every_connection(box, switch, change):
    ann = User(box, "ann", "operator")
    box.start()
    switch.say("hello\n")
    streams = [ann.stream(host="sw1", options=["-tt"]), ann.stream("log sw1 --follow")]
    for stream in streams:
        stream.wait_for(b"hello")
    _, idle = ann.forward("sw1:2217")
    box.cli("user", *change.split())
    for stream in [*streams, idle]:
        assert stream.status() != 0
    assert b"changed or removed" in streams[1].output and b"changed or removed" in idle.output
    assert "in_use_by" not in box.json("hosts")[0]
