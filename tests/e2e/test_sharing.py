"""People at a shared console."""

import os
import random
import select
import signal
import sqlite3
import termios
import time

import pytest

from harness import PATIENCE, Device, eventually
from harness.consoles import Pipes, Terminal
from harness.devices import Line

HAVE = "you have the console"
POWER = {"gpio": 23, "active": "high", "wiring": "normally-closed", "min_off_ms": 10}


def events(box):
    return [entry["event"] for entry in box.json("audit", "list", "--event", "console")]


def in_use_by(box):
    return box.json("hosts")[0].get("in_use_by")


def test_a_person_sees_history_types_and_leaves_a_record_without_their_keys(box):
    switch = box.device("sw1")
    box.start()
    switch.say("booted\nsw1#")
    eventually(lambda: "booted" in box.cli("log", "sw1").stdout)
    person = Terminal(box, "sw1").sees(HAVE).sees("booted\r\nsw1#")
    assert switch.received == b"" and in_use_by(box).startswith("user:")
    person.type("show version\r").sees("Test OS 1.0")
    switch.echo = False
    person.type("hunter2\r").sees("Invalid input").leave()
    eventually(lambda: "console.detached" in events(box))
    assert events(box) == ["console.attached", "console.taken", "console.released", "console.detached"]
    assert switch.commands == ["show version", "hunter2"] and in_use_by(box) is None
    box.stop()
    assert "hunter2" not in box.log
    assert not any(b"hunter2" in path.read_bytes() for path in box.state_dir.rglob("*") if path.is_file())


def test_one_person_types_and_a_displaced_one_can_neither_type_nor_evict(box):
    switch = box.device("sw1")
    box.start()
    first = Terminal(box, "sw1").sees(HAVE)
    second = Terminal(box, "sw1").sees("has the console")
    second.type("x").sees("is in use by")
    second.menu("t").sees(HAVE)
    first.sees("has taken the console").type("y").sees("is in use by").leave()
    second.type("show version\r").sees("Test OS")
    assert switch.received == b"show version\r"
    taken = box.json("audit", "list", "--event", "console.taken")
    assert [entry["detail"].get("displaced", "")[:5] for entry in taken] == ["", "user:"]


def test_a_holder_blocks_agents_and_a_watcher_blocks_nobody(box):
    box.config["gpio"] = {"simulated": True}
    switch = box.device("sw1", power=POWER)
    box.rule(max_risk="high")
    agent = box.start().agent()
    person = Terminal(box, "sw1", "--watch").sees("you are watching")
    assert agent.run("sw1", "show version")["status"] == "done"
    person.sees("Test OS").menu("t").sees(HAVE)
    before = switch.received
    for result in agent.run("sw1", "show version"), agent.power(host="sw1", action="off", reason="test"):
        assert result["status"] == "blocked" and "holds the console" in result["next"]
    assert agent.list_hosts()["hosts"][0]["in_use_by"].startswith("user:")
    assert switch.received == before
    person.type("half typed").sees("half typed").menu("w")
    eventually(lambda: in_use_by(box) is None)
    assert agent.run("sw1", "show version")["status"] == "done"
    assert switch.commands == ["show version"] * 2


def test_taking_a_console_stops_an_agents_work_and_tells_it_why(box):
    switch = box.device("sw1", {"show tech": None})
    box.rule(max_risk="high")
    agent = box.start().agent()
    steps = [{"host": "sw1", "command": command} for command in ("show tech", "show version")]
    batch = agent.request_command_execution(steps=steps, reason="test")
    switch.wait_for(b"show tech\r")
    person = Terminal(box, "sw1").sees("watching agent claude")
    assert agent.get_request(request_id=batch["request_id"], wait_ms=0)["status"] == "running"
    person.menu("t").sees(HAVE)
    result = agent.finish(batch)
    assert result["status"] == "unknown" and "has taken the console" in result["next"]
    assert switch.commands == ["show tech"]


def test_a_stalled_disk_keeps_nobody_from_a_console(box):
    switch = box.device("sw1", {"show tech": None})
    box.rule(max_risk="high")
    agent = box.start().agent()
    request = agent.ask("sw1", "show tech")
    switch.wait_for(b"show tech\r")
    (database,) = box.state_dir.glob("*.db")
    lock = sqlite3.connect(database, isolation_level=None)
    lock.execute("BEGIN IMMEDIATE")
    Terminal(box, "sw1", "--take").sees(HAVE).type("show version\r").sees("Test OS")
    assert "not stored yet" in box.log
    lock.close()
    assert "has taken the console" in agent.finish(request)["next"]


def test_a_protected_host_gives_its_console_only_after_the_button(box):
    box.config |= {"gpio": {"simulated": True}, "panel": {"button": 17}}
    switch = box.device("sw1", protected=True)
    box.start()
    Terminal(box, "sw1").sees("hold the button").leave()
    eventually(lambda: box.json("requests") == [])
    person = Terminal(box, "sw1").sees("hold the button").type("x").sees("only watching")
    assert switch.received == b""
    box.cli("press")
    person.sees(HAVE).type("show version\r").sees("Test OS")


def test_only_a_holders_terminal_is_asked_anything_and_none_is_harmed(box):
    switch = box.device("sw1")
    box.start()
    switch.say(b"old\x1b[6n\x1b[31mred\r\n")
    eventually(lambda: "red" in box.cli("log", "sw1").stdout)
    holder, watcher = Terminal(box, "sw1").sees(HAVE), Terminal(box, "sw1", "--watch").sees("watching")
    switch.say(b"new\x1b[6n\x1b]52;c;eA==\x07end")
    holder.sees(b"old\x1b[31mred\r\nnew\x1b[6nend")
    watcher.sees(b"old\x1b[31mred\r\nnewend").type(b"\x1b[1;1R").sees("is in use by")
    assert switch.received == b""


def test_a_terminal_speaks_utf8_to_a_console_that_does_not(box):
    switch = box.device("sw1", encoding="shift_jis")
    box.start()
    Terminal(box, "sw1").sees(HAVE).type("表示").sees("表示").type("😀").sees("Shift_JIS")
    assert switch.received == "表示".encode("shift_jis")


def test_pipes_carry_every_byte_value_and_nothing_else(box):
    switch = box.device("sw1")
    box.start()
    done = box.cli("console", "sw1", input=b"show version\r", text=False)
    assert done.stdout == b"show version\r\nTest OS 1.0\r\nsw1#"
    every = bytes(range(256))
    program = Pipes(box, "sw1", "--no-history")
    switch.say(every)
    eventually(lambda: program.output == every)
    program.write(every)
    switch.wait_for(every)
    assert b"in use by" in box.cli("console", "sw1", input=b"reload\r", text=False, status=1).stderr
    assert switch.received == b"show version\r" + every


def test_a_flood_reaches_a_reader_and_the_recording_whole_past_a_viewer_that_never_reads(box):
    switch = box.device("sw1")
    box.start()
    stalled, reader = Pipes(box, "sw1", "--watch", reads=False), Pipes(box, "sw1", "--watch")
    flood = random.Random(1).randbytes(8 << 20)
    switch.say(flood)
    eventually(lambda: len(reader.output) >= len(flood) or b"skipped" in reader.notices)
    assert reader.output == flood
    assert box.cli("log", "sw1", "--raw", text=False).stdout == flood
    switch.say("\nthe end")
    eventually(lambda: reader.output.endswith(b"the end"))
    # With the recording gone, nothing holds what the stalled viewer has yet to see.
    (box.state_dir / "recordings").rename(box.dir / "recordings")
    stalled.read()
    eventually(lambda: stalled.output.endswith(b"the end") and b"bytes were skipped" in stalled.notices)
    assert len(stalled.output) < len(flood)


class SlowPort(Line):
    """A 16-byte FIFO with no flow control, which is not read while a line runs."""

    def __init__(self):
        super().__init__()
        self.lines, self._fifo, self._line = [], bytearray(), bytearray()
        self._whenever_readable(self.master, self._work)

    def _heard(self, data):
        self._fifo += data
        del self._fifo[16:]

    def _work(self):
        self._take()
        while self._fifo:
            byte = self._fifo.pop(0)
            if byte == 13:
                self.say("\n")
                select.select([self._closing], [], [], 0.3 if b"slow" in self._line else 0.01)
                self.lines.append(self._line.decode())
                self._line.clear()
                self.say("sw1(config)#")
            else:
                self._line.append(byte)
                time.sleep(0.001)
                self.say(bytes([byte]))
            self._take()


LINES = [
    f"ip access-list {n} permit 192.0.2.{n} remark {'slow' if n % 9 == 0 else 'fast'}" for n in range(25)
]


def test_a_paste_loses_nothing_on_a_line_with_no_flow_control(box):
    port = box.attach("sw1", SlowPort(), baud=9600)
    box.start()
    Terminal(box, "sw1").sees(HAVE).type("\r".join(LINES) + "\r")
    eventually(lambda: len(port.lines) == len(LINES))
    assert port.lines == LINES


def test_ctrl_c_drops_the_rest_of_a_paste(box):
    port = box.attach("sw1", SlowPort(), baud=9600)
    box.start()
    person = Terminal(box, "sw1").sees(HAVE).type("slow\r" * 400).sees("sw1(config)#")
    person.type("\x03").sees("paste was dropped").type("z").sees("z")
    assert port.received.endswith(b"\x03z") and len(port.lines) < 400


def test_a_host_can_set_its_own_pace(box):
    switch = box.device("sw1", paste={"char_ms": 20, "line_ms": 300})
    box.start()
    person = Terminal(box, "sw1").sees(HAVE)
    began = time.monotonic()
    person.type("0123456789\rshow version\r").sees("Test OS")
    assert time.monotonic() - began >= 22 * 0.02 + 0.3
    assert switch.commands == ["0123456789", "show version"]


def test_a_console_outlasts_its_adapter_and_keeps_no_keys_for_it(box):
    link = box.dir / "adapter"
    first = box.device("sw1", serial=str(link))
    link.symlink_to(first.path)
    box.start()
    person = Terminal(box, "sw1").sees(HAVE)
    link.unlink()
    first.close()
    person.sees("Waiting for it").type("reload\r").sees("Nothing is kept")
    second = box.attach("unused", Device())
    link.symlink_to(second.path)
    person.sees("sw1 is back").type("show version\r").sees("Test OS")
    assert second.received == b"show version\r"


def test_the_menu_switches_power_sets_the_rate_and_logs_in(box):
    box.config["gpio"] = {"simulated": True}

    def ask_password(device):
        device.prompt, device.echo = "Password: ", False
        return ""

    def let_in(device):
        device.prompt, device.echo = "sw1#", True
        return ""

    switch = box.device("sw1", {"ops": ask_password, "hunter2": let_in}, power=POWER, user="ops")
    switch.prompt = "Username: "
    box.start().cli("secret", "set", "sw1", "password", input="hunter2")
    person = Terminal(box, "sw1").sees(HAVE).menu("?").sees("send a serial BREAK")
    person.menu("b").sees("sent BREAK").menu("s7\r").sees("cannot run at 7 baud")
    person.menu("s19200\r").sees("is at 19200 baud")
    assert termios.tcgetattr(switch.master)[4] == termios.B19200
    person.menu("l").sees("sw1#")
    eventually(lambda: box.json("audit", "list", "--event", "request.done"), "the login to end")
    assert switch.commands == ["ops", "hunter2"] and b"hunter2" not in person.shown
    person.menu("p0").sees("power off is done").menu("w")
    eventually(lambda: box.json("audit", "list", "--event", "console.released"), "the release")
    person.menu("p1").sees("only watching")
    assert box.json("power", "sw1", "status")["power"] == "off"


def test_the_picker_shows_states_and_takes_a_number_or_part_of_a_name(box):
    box.device("core1").say("core1#")
    box.device("core2")
    box.config["hosts"]["edge"] = {"serial": str(box.dir / "missing")}
    box.start()
    Terminal(box).sees("offline").sees("leaves): ").type("2\r").sees(f"core2: {HAVE}")
    picker = Terminal(box).sees("in use by").sees("leaves): ").type("core\r").sees("matches core1, core2")
    picker.type("E1\r").sees(f"core1: {HAVE}")
    assert Terminal(box).sees("leaves): ").type("\x03").ended() == 0
    assert "No host was named" in box.cli("console", status=1).stderr


@pytest.mark.parametrize("how", ["signal", "stop", "kill", "removed"])
def test_the_terminal_is_restored_however_it_ends(box, how):
    box.device("sw1")
    box.start()
    person = Terminal(box, "sw1").sees(HAVE)
    assert termios.tcgetattr(person.tty) != person.usual
    if how == "signal":
        os.kill(person.process.pid, signal.SIGTERM)
        eventually(lambda: in_use_by(box) is None)
    elif how == "removed":
        box.config["hosts"].clear()
        box.reload()
        person.sees("host was removed")
    else:
        getattr(box, how)()
        person.sees("when it is back")
    assert person.ended() == (128 + signal.SIGTERM if how == "signal" else 1)


def test_a_streaming_port_loses_nothing_and_still_answers(box):
    switch = box.device("sw1")
    box.start()
    program = Pipes(box, "sw1")
    packets = [b"%060d\r\n" % n for n in range(200)]
    for packet in packets:
        switch.say(packet)
        time.sleep(0.003)
    eventually(lambda: program.output == b"".join(packets))
    program.write(b"show version\r")
    program.process.stdin.close()
    assert program.process.wait(PATIENCE) == 0
    eventually(lambda: program.output.endswith(b"Test OS 1.0\r\nsw1#"))
