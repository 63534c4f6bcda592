"""Whole jobs against real programs: FRR, U-Boot under QEMU, and lrzsz."""

import hashlib
import os
import random
import re
import signal
import socket
import zlib
from pathlib import Path

import pytest

from harness import Program, ToolError, eventually
from test_consoles_programs import await_state, needs_root, vtysh

QEMU = [
    *"qemu-system-aarch64 -M virt -cpu cortex-a57 -display none -nic none -monitor none".split(),
    *"-chardev stdio,id=console,signal=off -serial chardev:console".split(),
    *("-bios", "/usr/lib/u-boot/qemu_arm64/u-boot.bin"),
]
ROUTE = "ip route 198.51.100.0/24 blackhole"
FIRMWARE = random.Random(1).randbytes(40_000)


def approved(agent, tool, **arguments):
    request = agent.call(tool, reason="test", wait_ms=0, **arguments)
    assert request["status"] == "pending", request
    agent.box.cli("approve", request["request_id"])
    return agent.finish(request)


def undone(box, request):
    def change():
        change = box.json("requests", request["request_id"]).get("change", {})
        return change.get("state") == "undone" and change

    return eventually(change, "the undo")


def running(box):
    return box.cli("run", "dut", "show running-config").stdout


@pytest.fixture
def frr(box):
    box.attach("dut", vtysh(box))
    agent = box.start().agent()
    await_state(agent, "prompt")
    return agent


@needs_root
def test_frr_is_inventoried_and_a_confirmed_change_is_kept(box, frr):
    [facts] = approved(frr, "collect_inventory", hosts=["*"])["inventory"]
    assert (facts["platform"], facts["config_version"], facts["problems"]) == ("frr", 1, [])
    assert re.match(r"\d+\.\d+", facts["version"])
    assert "192.0.2.1/32" in next(it for it in facts["interfaces"] if it["name"] == "lo")["addresses"]

    lines = ["configure terminal", ROUTE, "password a-secret-word", "end"]
    result = approved(frr, "apply_change", host="dut", lines=lines, verify=["show ip route"])
    assert (result["status"], result["change"]["state"]) == ("done", "awaiting_confirmation"), result
    assert f"+{ROUTE}" in result["change"]["diff"] and "a-secret-word" not in str(result)
    assert frr.confirm_change(request_id=result["request_id"])["status"] == "done"
    assert frr.confirm_change(request_id=result["request_id"])["change"]["state"] == "confirmed"
    box.restart()
    assert box.json("change", "list") == [] and ROUTE in running(box)

    assert "+password <masked>" in frr.get_config(host="dut", diff_since="previous")["diff"]
    assert "+password a-secret-word" in box.cli("config", "diff", "dut").stdout
    box.cli("config", "capture")
    assert [it["version"] for it in box.json("config", "list", "dut")] == [1, 2]
    assert "a-secret-word" not in box.cli("audit", "export").stdout
    with pytest.raises(ToolError, match="save with a command of its own"):
        frr.apply_change(host="dut", lines=[ROUTE, "do write memory"], reason="test")


@needs_root
def test_a_bad_line_stops_a_change_and_what_went_before_is_undone(box, frr):
    before = running(box)
    lines = [ROUTE, "interface lo", "description new", "no ip address 192.0.2.1/32", "nonsense", "shutdown"]
    result = approved(frr, "apply_change", host="dut", lines=lines)
    assert result["status"] == "failed" and "nonsense" in result["device_error"], result
    assert "line 5 of 6" in result["next"] and "shutdown" not in box.cli("log", "dut").stdout
    assert (result["change"]["state"], result["change"]["config_matches"]) == ("undone", True)
    assert running(box) == before


@needs_root
def test_an_unconfirmed_change_is_undone_after_a_crash_a_freeze_and_a_revocation(box, frr):
    before = running(box)
    result = approved(frr, "apply_change", host="dut", lines=[ROUTE], confirm_within_s=2)
    box.kill()
    assert result["status"] == "done"
    box.cli("freeze")
    box.cli("agent", "revoke", "claude")
    box.start()
    assert undone(box, result)["config_matches"] and running(box) == before


@needs_root
def test_a_failed_check_needs_a_new_approval_and_the_undo_waits_for_a_person_at_the_console(box, frr):
    result = approved(frr, "apply_change", host="dut", lines=[ROUTE], verify=["show nonsense"])
    assert frr.confirm_change(request_id=result["request_id"], wait_ms=0)["status"] == "pending"
    assert approved(frr, "apply_change", host="dut", lines=["log syslog"])["status"] == "blocked"

    person = box.spawn("console", "dut", stdin=-1, stdout=-3, stderr=-3)
    eventually(lambda: "user:" in box.json("hosts")[0].get("in_use_by", ""), "the person to sit down")
    frr.cancel_request(request_id=result["request_id"])
    assert "holds the console" in eventually(lambda: " ".join(box.json("status")["alarms"]), "an alarm")
    person.send_signal(signal.SIGTERM)
    assert undone(box, result)["config_matches"] and box.json("status")["alarms"] == []


def upload(box, content=FIRMWARE):
    (box.dir / "image.bin").write_bytes(content)
    return box.json("file", "add", box.dir / "image.bin")


class Noisy(Program):
    """Spoils one byte in every 15001 on the way to the program."""

    count = 0

    def _heard(self, data):
        data = bytearray(data)
        for at in range(15000 - self.count % 15001, len(data), 15001):
            data[at] ^= 0x55
        self.count += len(data)
        super()._heard(data)


@pytest.mark.parametrize(
    ("protocol", "command"),
    [("xmodem", "rx -c image.bin"), ("xmodem-1k", "rx -c image.bin"), ("ymodem", "rb")],
)
def test_lrzsz_receives_a_file_whole_over_a_noisy_line(box, protocol, command):
    (box.dir / "far").mkdir()
    box.attach("dut", Noisy("bash", "--norc", cwd=box.dir / "far", env={"HISTFILE": ""}))
    agent = box.start().agent()
    await_state(agent, "prompt")
    digest = hashlib.sha256(FIRMWARE).hexdigest()
    assert upload(box)["sha256"] == digest
    result = approved(agent, "send_file", host="dut", file="image.bin", protocol=protocol, command=command)
    assert result["status"] == "done" and re.search(r"sent again: [1-9]", result["output"]), result
    padding = b"\x1a" * (-len(FIRMWARE) % 128) * (protocol != "ymodem")
    eventually(lambda: (box.dir / "far/image.bin").read_bytes() == FIRMWARE + padding, "the file")
    assert digest in box.cli("audit", "list", "--request", result["request_id"], "--json").stdout
    assert agent.run("dut", "echo after")["output"] == "after"


def test_no_byte_of_a_file_goes_to_a_prompt_and_no_path_is_a_file(box):
    switch = box.device("dut")
    agent = box.start().agent()
    agent.run("dut", "show version")
    upload(box)
    before = switch.received
    assert (
        approved(agent, "send_file", host="dut", file="image.bin", protocol="ymodem")["status"] == "blocked"
    )
    assert switch.received == before
    with pytest.raises(ToolError, match="No file .* has been uploaded"):
        agent.send_file(host="dut", file=str(box.config_file), protocol="ymodem", reason="test")


def u_boot(box, delay, *options):
    image = Path(QEMU[-1]).read_bytes()
    assert image.count(b"bootdelay=2\0") == 1
    (box.dir / "u-boot.bin").write_bytes(image.replace(b"bootdelay=2\0", b"bootdelay=%d\0" % delay))
    return Program(*QEMU[:-1], str(box.dir / "u-boot.bin"), *options)


def test_u_boot_receives_a_file(box):
    box.attach("dut", u_boot(box, 0))
    agent = box.start().agent()
    await_state(agent, "prompt")
    upload(box)
    assert "= 40000 Bytes" in box.cli("send-file", "dut", "image.bin").stdout
    assert f"{zlib.crc32(FIRMWARE):08x}" in box.cli("run", "dut", "crc32 $loadaddr $filesize").stdout


def test_u_boot_is_caught_every_time_in_a_one_second_window(box):
    monitor = box.dir / "monitor"
    qemu = u_boot(box, 1, "-monitor", f"unix:{monitor},server,nowait")
    box.config["gpio"] = {"simulated": True}
    box.attach("dut", qemu, reset={"gpio": 24, "active": "high", "pulse_ms": 20})
    box.rule(max_risk="high")
    agent = box.start().agent()
    await_state(agent, "prompt")
    with socket.socket(socket.AF_UNIX) as relay:
        relay.connect(str(monitor))
        for _ in range(int(os.environ.get("PORTCULLIS_CATCHES", 3))):
            request = agent.catch_boot(host="dut", reason="test", wait_ms=0)
            # The box forgets the screen as it moves the relay.
            eventually(lambda: not agent.read_console(host="dut")["console"]["prompt"], "the relay")
            relay.sendall(b"system_reset\n")
            result = agent.finish(request)
            assert (result["status"], result["console"]["mode"]) == ("done", "bootloader"), result
            assert re.match(r"--- power reset ---\s+U-Boot 20", result["output"]), result
            assert "autoboot:  0" in result["output"] and "BOOTP" not in result["output"]
            assert "scanning" not in result["output"].lower().partition("autoboot")[2]
    assert agent.run("dut", "echo caught")["output"] == "caught"
    eventually(
        lambda: {"power.reset", "console.reboot"} <= {it["event"] for it in agent.get_events()["events"]}
    )


def test_no_break_is_sent_to_a_device_that_would_erase_its_configuration(box):
    box.config["gpio"] = {"simulated": True}
    router = box.device("dut", reset={"gpio": 24, "active": "high"})
    box.rule(max_risk="high")
    agent = box.start().agent()
    agent.run("dut", "show version")
    request = agent.catch_boot(host="dut", reason="test", wait_ms=0)
    eventually(lambda: not agent.read_console(host="dut")["console"]["prompt"], "the relay")
    router.say("\nSystem Bootstrap, Version 15.0\nPASSWORD RECOVERY FUNCTIONALITY IS DISABLED\n")
    result = agent.finish(request)
    assert result["status"] == "failed" and "would erase its configuration" in result["next"]
