"""`doctor`, on a box with one thing after another wrong."""

import json
import sqlite3

from harness.people import User, listen_for_ssh


def faults(box):
    done = box.cli("doctor", "--json", status=1)
    return [f"{one['found']} {one['mend']}" for one in json.loads(done.stdout) if one["verdict"] == "fault"]


def test_a_sound_box_has_no_fault_here_or_over_ssh(box):
    box.device()
    listen_for_ssh(box).start()
    sound = {one["check"] for one in box.json("doctor") if one["verdict"] == "ok"}
    assert sound >= {"board", "config", "daemon", "port", "certificate", "audit"}
    assert "the chain of" in User(box, "ann", "admin").ssh("doctor").stdout
    assert "role admin" in User(box, "bob", "viewer").ssh("doctor", status=1).stderr


def test_each_fault_is_named_with_its_mend(box):
    box.start().stop()
    root = box.dir / "root"
    for name, text in {
        "dev/ttyAMA0": "",
        "proc/412/comm": "agetty",
        "sys/class/tty/console/active": "tty1 ttyAMA0",
        "sys/class/hwmon/hwmon1/name": "rpi_volt",
        "sys/class/hwmon/hwmon1/in0_lcrit_alarm": "1",
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    (root / "proc/412/fd").mkdir()
    (root / "proc/412/fd/0").symlink_to(root / "dev/ttyAMA0")
    box.env["PORTCULLIS_SYSROOT"] = str(root)
    box.config["hosts"] = {
        "a": {"serial": str(root / "dev/ttyAMA0")},
        "b": {"serial": str(root / "dev/gone")},
    }
    box.config |= {"panel": {"button": 17}, "gpio": {"chip": "no-such-chip"}}
    box.write_config()
    box.ca_file.write_text("damaged")
    database = sqlite3.connect(box.state_dir / "state.db", isolation_level=None)
    database.execute("UPDATE audit SET hash = 'x' WHERE seq = 1")
    database.close()
    expected = ["powered hub", "console=", "serial-getty@ttyAMA0", "not there", "button", "ca.pem", "Entry 1"]
    for words, fault in zip(expected, faults(box), strict=True):
        assert words in fault


def test_a_broken_config_is_a_finding(box):
    box.config_file.write_text("[hosts.a]\nserail = 'x'\n")
    (fault,) = faults(box)
    assert "Did you mean `serial`?" in fault
