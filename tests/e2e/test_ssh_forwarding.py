"""`ssh -J` to SSH hosts, and `ssh -L` to a console as an RFC 2217 port."""

import os
import subprocess
import termios

import pytest
import serial

from harness import PATIENCE, Program, eventually
from harness.people import Stream, User, listen_for_ssh
from harness.servers import Sshd


def events(box, event):
    return box.json("audit", "list", "--event", event)


@pytest.fixture
def ann(box):
    return User(listen_for_ssh(box), "ann", "operator")


@pytest.fixture
def sshd(box, ann):
    server = Sshd(box, "Subsystem sftp internal-sftp")
    server.authorized_keys.write_text(ann.public_key.read_text())
    return server.start()


@pytest.fixture
def web1(box, sshd):
    """The settings of a host with a real sshd."""
    box.config["hosts"]["web1"] = {"ssh": sshd.address}
    return box.config["hosts"]["web1"]


def jump(box, user, *words):
    return Stream(box, ["ssh", "-F", user.config, "-J", "box", "-l", "ops", *words])


def with_button(box):
    box.config |= {"gpio": {"simulated": True}, "panel": {"button": 17}}


def test_scp_reaches_a_host_by_name_or_by_address_and_is_audited(box, ann, web1):
    box.start()
    image = box.dir / "image"
    image.write_bytes(os.urandom(3 << 20))
    scp = ["scp", "-F", ann.config, "-J", "box"]
    subprocess.run([*scp, image, "ops@web1:there"], check=True, timeout=PATIENCE)
    subprocess.run([*scp, f"scp://ops@{web1['ssh']}/there", box.dir / "back"], check=True, timeout=PATIENCE)
    assert (box.dir / "back").read_bytes() == image.read_bytes()
    opened = [(entry["actor"], entry["host"], entry["detail"]["to"]) for entry in events(box, "jump.opened")]
    assert opened == [("user:ann", "web1", web1["ssh"])] * 2
    eventually(lambda: len(events(box, "jump.closed")) == 2)


def test_a_hosts_other_ports_are_out_of_reach_and_a_dead_host_says_so(box, ann, web1):
    box.config["hosts"]["down"] = {"ssh": f"127.0.0.1:{box.free_port()}"}
    box.start()
    assert "There is no SSH host" in ann.ssh(options=["-W", f"web1:{box.http_port}"], status=255).stderr
    assert "does not answer" in ann.ssh(options=["-W", "down:22"], status=255).stderr
    assert len(events(box, "jump.refused")) == 1


def test_a_protected_host_waits_for_the_button(box, ann, web1):
    with_button(box)
    web1["protected"] = True
    box.start()
    gives_up = ann.stream(options=["-W", "web1:22"])
    eventually(lambda: box.json("requests"))
    gives_up.process.kill()
    eventually(lambda: not box.json("requests"), "the request to be withdrawn")
    client = jump(box, ann, "web1", "echo through")
    [request] = eventually(lambda: box.json("requests"))
    box.cli("approve", request["request_id"], status=1)
    assert events(box, "jump.opened") == []
    box.cli("arm", request["request_id"])
    box.cli("press")
    assert client.wait_for(b"through").status() == 0


@pytest.mark.parametrize("change", ["user", "host"])
def test_a_jump_ends_with_its_user_or_its_host(box, ann, web1, change):
    box.start()
    client = jump(box, ann, "web1", "echo through; cat").wait_for(b"through")
    if change == "user":
        box.cli("user", "remove", "ann")
    else:
        del box.config["hosts"]["web1"]
        box.reload()
    assert client.status() == 255


def open_port(local_port, **settings):
    return serial.serial_for_url(f"rfc2217://127.0.0.1:{local_port}?timeout=20", timeout=PATIENCE, **settings)


def test_pyserial_passes_every_byte_and_sets_the_line_which_is_then_put_back(box, ann):
    line = box.attach("board", Program("sh", "-c", "stty raw -echo; echo ready; exec cat"), baud=9600)
    box.start()
    eventually(lambda: "ready" in box.cli("log", "board").stdout)
    local_port, _ = ann.forward("board:2217")
    with open_port(local_port, baudrate=57600) as port:
        assert termios.tcgetattr(line.master)[4] == termios.B57600
        assert "ann" in box.json("hosts")[0]["in_use_by"]
        data = bytes(range(256)) * 4 + b"\xff\xff\r\0\r\n"
        port.write(data)
        assert port.read(len(data)) == line.received == data
        port.send_break(0.01)
        port.dtr = False
    eventually(lambda: "in_use_by" not in box.json("hosts")[0])
    assert termios.tcgetattr(line.master)[4] == termios.B9600
    assert "break" in str(events(box, "console.control")).lower()


def test_a_setting_that_cannot_be_changed_is_not_agreed_to(box, ann):
    box.device("sw1")
    box.start()
    with pytest.raises(ValueError, match="parity"):
        open_port(ann.forward("sw1:2217")[0], parity=serial.PARITY_MARK)


def test_a_tools_framing_is_applied_and_put_back_even_when_the_console_is_taken(box, ann):
    switch, bob = box.device("sw1"), User(box, "bob", "operator")
    box.start()

    def line():
        """A PTY keeps these two, and no parity."""
        _, _, modes, _, speed, *_ = termios.tcgetattr(switch.master)
        return speed, bool(modes & termios.CSTOPB)

    with open_port(ann.forward("sw1:2217")[0], baudrate=57600, parity="E", stopbits=2):
        assert line() == (termios.B57600, True)
        bob.stream("--take", host="sw1", options=["-tt"])
        eventually(lambda: line() == (termios.B115200, False))
    assert "Parity(Even)" in str(events(box, "console.control"))


def test_a_port_needs_a_free_console_and_closes_when_it_is_taken(box, ann):
    switch, bob = box.device("sw1"), User(box, "bob", "operator")
    box.start()
    tool = ann.stream(options=["-W", "sw1:2217"])
    tool.type(b"x")
    switch.wait_for(b"x")
    assert "in use by user:ann" in bob.ssh(options=["-W", "sw1:2217"], input="y", status=255).stderr
    bob.stream("--take", host="sw1", options=["-tt"])
    tool.status()
    assert switch.received == b"x"
