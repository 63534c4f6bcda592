"""Telnet, RFC 2217 and command hosts, and what holds on every transport."""

import os
import termios

import pytest

from harness import BINARY, Device, eventually
from harness.devices import Program
from harness.people import Stream
from harness.servers import PASSWORDS, Dropbear, Listener, Ser2net, Sshd, Telnetd

EVERY_BYTE = bytes(range(256)) + b"\r\0\r\n\n\r\xff\xff\xff\xf4\xff\xfa\xff\xf0"
SHELL = ["env", "HISTFILE=", "PS1=ops@box:~$ ", "bash", "--norc"]


def add_host(box, kind):
    """Starts the box with a shell of this kind as `far`, and returns the server."""
    server, host = None, {"command": SHELL, "agent_access": "gated"}
    if kind in (Sshd, Dropbear):
        server = kind(box).start()
        host = {"ssh": server.address, "host_key": server.host_key, "user": "ops"}
    elif kind is Telnetd:
        server = kind(box).start()
        host = {"telnet": server.address, "user": "ops"}
    elif kind is Ser2net:
        line = Program(*SHELL)
        box._cleanup.callback(line.close)
        server = kind(box).start(line)
        host = {"rfc2217": server.address, "baud": 115200}
    box.config["hosts"]["far"] = host
    box.start().cli("secret", "set", "far", "password", input=PASSWORDS["ops"])
    eventually(lambda: kind is not Ser2net or state(box) != "offline", "the port to open")
    return server


def state(box):
    return box.json("hosts")[0]["console"]["state"]


def attach(box):
    return Stream(box, [BINARY, "--config", box.config_file, "console", "far", "--no-history"])


@pytest.mark.parametrize("kind", [Sshd, Dropbear, Telnetd, Ser2net, "command"])
def test_every_byte_passes_both_ways(box, kind):
    add_host(box, kind)
    box.cli("login", "far")
    person = attach(box)
    count = len(EVERY_BYTE)
    # The bytes come back as they are, and then in hex, which shows what arrived.
    person.type(
        b'f=$(mktemp); stty raw -echo -iexten; echo RE""ADY; head -c %d >$f; cat $f; '
        b'od -An -v -tx1 $f | tr -d " \\n"; rm $f\r' % count
    )
    person.wait_for(b"READY").type(EVERY_BYTE)
    person.wait_for(EVERY_BYTE + EVERY_BYTE.hex().encode())
    assert EVERY_BYTE in box.cli("log", "far", "--raw", text=False).stdout


@pytest.mark.parametrize("kind", [Sshd, Telnetd, "command"])
def test_the_window_is_the_holder_s(box, kind):
    add_host(box, kind)
    agent = box.agent()
    assert agent.run("far", "stty size")["output"] == "48 160"
    master, tty = os.openpty()
    box._cleanup.callback(os.close, master)
    termios.tcsetwinsize(tty, (33, 101))
    person = box.spawn("console", "far", stdin=tty, stdout=tty, stderr=tty)
    os.close(tty)
    eventually(lambda: box.json("hosts")[0].get("in_use_by"), "the person to hold it")
    os.write(master, b"sleep 0.1; stty size\r")
    eventually(lambda: "33 101" in box.cli("log", "far").stdout, "the person's size")
    person.kill()
    eventually(lambda: not box.json("hosts")[0].get("in_use_by"), "the person to leave")
    assert agent.run("far", "stty size")["output"] == "48 160"


def test_a_person_s_session_comes_back_after_the_device_restarts(box):
    server = add_host(box, Sshd)
    person = attach(box).wait_for(b"ops@peer")
    server.stop()
    eventually(lambda: state(box) == "offline", "a try that fails")
    person.output.clear()
    server.start()
    person.wait_for(b"ops@peer").type(b"echo $((6 * 7))\r")
    person.wait_for(b"42")


def test_telnet_logs_in_by_itself_and_a_logout_is_no_failure(box):
    server = add_host(box, Telnetd)
    agent = box.agent()
    assert server.processes == []
    result = agent.run("far", "echo $TERM; false")
    assert (result["output"], result["exit_code"]) == ("xterm", 1)
    assert agent.run("far", "exit")["status"] == "done"
    assert agent.run("far", "echo back")["output"] == "back"
    assert PASSWORDS["ops"] not in box.cli("log", "far").stdout


def test_a_wrong_telnet_password_is_sent_once_however_many_terminals_ask(box):
    box.rule()
    server = add_host(box, Telnetd)
    box.cli("secret", "set", "far", "password", input="wrong")
    agent = box.agent()
    terminals = [agent.create_terminal(host="far")["terminal_id"] for _ in range(3)]
    asked = [agent.send_command(terminal_id=t, command="true", reason="test", wait_ms=0) for t in terminals]
    assert [agent.finish(request)["status"] for request in asked] == ["blocked"] * 3
    assert (server.dir / "tries").read_text() == "try ops\n"


def test_a_remote_port_is_held_open_recorded_and_set_like_a_local_one(box):
    device = Device()
    box._cleanup.callback(device.close)
    server = Ser2net(box).start(device)
    box.config["hosts"]["far"] = {"rfc2217": server.address, "baud": 19200}
    agent = box.start().agent()

    def speed():
        return termios.tcgetattr(device.master)[4]

    eventually(lambda: speed() == termios.B19200, "the rate to be set")
    device.say("%SYS-5-RESTART: unasked\n")
    eventually(lambda: "unasked" in box.cli("log", "far").stdout, "the recording")
    assert device.received == b"" and agent.list_hosts()["hosts"][0]["type"] == "serial"
    box.cli("baud", "far", 115200)
    eventually(lambda: speed() == termios.B115200, "the new rate")
    server.stop()
    eventually(lambda: state(box) == "offline", "the loss to show")
    server.start(device)
    eventually(lambda: state(box) != "offline", "the port to open again")
    assert agent.run("far", "show version")["output"] == "Test OS 1.0"


def test_a_port_without_rfc_2217_says_so(box):
    device = Device()
    box._cleanup.callback(device.close)
    box.config["hosts"]["far"] = {"rfc2217": Ser2net(box).start(device, "telnet").address}
    box.start()
    eventually(lambda: "use `telnet`" in box.cli("test", "far", status=1).stderr, "the refusal")


@pytest.mark.parametrize(
    ("key", "sent"),
    [("telnet", b"\xff\xf3"), ("rfc2217", b"\xff\xfa\x2c\x05\x05\xff\xf0\xff\xfa\x2c\x05\x06\xff\xf0")],
)
def test_break_goes_as_each_protocol_has_it(box, key, sent):
    heard = bytearray()

    class Tap(Listener):
        def converse(self, connection):
            with connection:
                connection.sendall(b"\xff\xfd\x2csw1#")
                while data := connection.recv(4096):
                    heard.extend(data)

    box.config["hosts"]["far"] = {key: Tap(box).start().address}
    box.start()
    eventually(lambda: state(box) != "offline", "the port to open")
    box.cli("keys", "far", "Break")
    eventually(lambda: sent in heard, "the BREAK")


def test_a_program_starts_on_demand_with_a_clean_environment_and_ends_with_its_terminal(box):
    box.config["hosts"] = {
        "far": {"command": SHELL, "agent_access": "gated"},
        "hidden": {"command": ["nope"]},
    }
    box.rule(max_risk="high")
    agent = box.start(env={"API_TOKEN": "the daemon's"}).agent()
    assert [host["name"] for host in agent.list_hosts()["hosts"]] == ["far"]
    assert "cannot be started" in box.cli("test", "hidden", status=1).stderr
    names = {line.split("=")[0] for line in agent.run("far", "env")["output"].splitlines()}
    assert names <= {"PATH", "TERM", "LANG", "HOME", "PWD", "SHLVL", "PS1", "HISTFILE", "_"}
    assert agent.run("far", "exit 3")["exit_code"] == 3
    terminal = {"terminal_id": agent.create_terminal(host="far")["terminal_id"]}
    pid = agent.send_command(command="trap '' HUP; echo $$", reason="test", **terminal)["output"]
    agent.send_command(command="echo going; exec sleep 600", expect="going", reason="test", **terminal)
    agent.close_terminal(**terminal)
    eventually(lambda: not os.path.exists(f"/proc/{int(pid)}"), "the program to end")
