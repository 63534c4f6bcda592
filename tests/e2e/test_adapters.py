"""Adapters: their names, coming and going, and adoption."""

import os
import subprocess
import tomllib
from pathlib import Path

import pytest

from harness import Device, eventually
from harness.usb import ACM, CH340, CP2102, FT232, FT4232, MODEM, MOS7840, Usb


@pytest.fixture
def usb(box):
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("udev is run in a mount namespace, and this machine allows none")
    return Usb(box)


@pytest.fixture
def device():
    device = Device()
    yield device
    device.close()


def host(box):
    return box.json("hosts")[0]


def test_every_kind_of_port_gets_a_steady_name(box, usb):
    (ftdi,) = usb.plug(FT232, "1-1.1", "A50285BI")
    assert ftdi["links"] == ["serial-A50285BI", "usb-1.1"]
    assert (ftdi["latency"], ftdi["owned"], ftdi["ID_MM_PORT_IGNORE"]) == (1, True, "1")
    (modem,) = usb.plug(MODEM, "1-1.3")
    assert (modem["links"], modem["owned"], "ID_MM_PORT_IGNORE" in modem) == ([], False, False)
    usb.plug(FT4232, "1-1.2", "FT4Q", interfaces=4)
    usb.plug(CP2102, "1-1.4.10", "0001")
    usb.plug(CH340, "1-1.4.2")
    usb.plug(CH340, "3-1.4.2")
    usb.plug(ACM, "3-2", "FOC 123")
    usb.plug(MOS7840, "3-3", ports=2)
    names = [
        (Path(found["path"]).name, Path(found["path_by_serial"] or "").name, found["chip"])
        for found in box.json("adapters")
    ]
    assert names == [
        ("usb-1.1", "serial-A50285BI", "ftdi_sio"),
        ("usb-1.2", "serial-FT4Q", "ftdi_sio"),
        *[(f"usb-1.2-if0{n}", f"serial-FT4Q-if0{n}", "ftdi_sio") for n in (1, 2, 3)],
        ("usb-1.4.2", "", "ch341"),
        ("usb-1.4.10", "serial-0001", "cp210x"),
        ("usb-3-1.4.2", "", "ch341"),
        ("usb-3-2", "serial-FOC_123", "cdc_acm"),
        ("usb-3-3", "", "mos7840"),
        ("usb-3-3-p1", "", "mos7840"),
    ]
    box.config_file.unlink()
    box.cli("init")
    hosts = tomllib.loads(box.config_file.read_text())["hosts"].values()
    assert [Path(host["serial"]).name for host in hosts] == [name for name, *_ in names]


def test_a_new_adapter_is_announced_and_adopted_in_one_step(box, usb, device):
    box.start()
    box.config_file.write_text("# Rack 4\n" + box.config_file.read_text())
    usb.plug(CH340, "1-2", line=device)
    eventually(lambda: box.json("audit", "list", "--event", "adapter.plugged"))
    assert "May AI agents" in box.cli("adapters", "adopt", "sw1", status=1).stderr
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"detect\nWatch\n")
    assert box.spawn("adapters", "adopt", "sw1", stdin=terminal).wait() == 0
    os.close(keyboard)
    os.close(terminal)
    assert box.config_file.read_text().startswith("# Rack 4\n")
    written = tomllib.loads(box.config_file.read_text())["hosts"]["sw1"]
    assert written == {"serial": str(usb.links / "usb-2"), "baud": 9600, "agent_access": "watch"}
    assert (device.received != b"", device.commands, box.json("adapters")[0]["host"]) == (True, [], "sw1")
    again = box.cli("adapters", "adopt", "sw2", "--adapter", "usb-2", "--agents", "none", status=1)
    assert "belongs to sw1" in again.stderr


def test_a_name_that_fits_two_adapters_is_refused(box, usb, device):
    usb.plug(CP2102, "1-1", "0001")
    usb.plug(CP2102, "1-2", "0001", line=device)
    box.config["hosts"]["sw1"] = {"serial": str(usb.links / "serial-0001")}
    box.start()
    eventually(lambda: "fits two adapters" in host(box).get("hint", ""))
    assert [found["path_by_serial"] for found in box.json("adapters")] == [None, None]
    refused = box.cli("adapters", "adopt", "sw2", "--adapter", "0001", "--agents", "none", status=1)
    assert "2 adapters fit" in refused.stderr


def test_a_pulled_adapter_is_waited_for_and_comes_back_with_no_stray_byte(box, usb, device):
    first = Device({"show tech": lambda _: None})
    usb.plug(FT232, "1-1", "A1", line=first)
    box.config["hosts"]["sw1"] = {"serial": str(usb.links / "usb-1")}
    box.rule()
    agent = box.start().agent()
    request = agent.ask("sw1", "show tech")
    eventually(lambda: first.commands)
    usb.unplug("1-1")
    first.close()
    assert agent.finish(request)["status"] == "unknown"
    assert host(box)["console"]["state"] == "offline"
    usb.plug(CH340, "1-1", line=device)
    eventually(lambda: host(box)["console"]["state"] != "offline")
    assert device.received == b""
    assert agent.run("sw1", "show version")["output"] == "Test OS 1.0"
