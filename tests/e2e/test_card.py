"""The set-up file of the SD card image, with folders in place of its partitions."""

import tomllib

import pytest

from harness import ROOT
from harness.people import User, listen_for_ssh

NETWORK = """name = "OOB1"
ntp = ["192.0.2.1"]

[ethernet]
address = "192.0.2.5/24"
gateway = "192.0.2.1"

[wifi]
ssid = "IEEE"
password = "password"
country = "de"
"""


@pytest.fixture
def box(box):
    box.boot, box.system = box.dir / "boot", box.dir / "system"
    box.boot.mkdir()
    return box


def boot(box, setup=None, status=0, command="apply", name="portcullis-setup.toml"):
    if setup is not None:
        (box.boot / name).write_bytes(setup if isinstance(setup, bytes) else setup.encode())
    return box.cli("card", "--boot", box.boot, "--system", box.system, command, status=status)


def settings(box):
    return {path.name: path.read_text() for path in box.system.rglob("*") if path.is_file()}


def test_without_a_file_it_is_on_dhcp_and_link_local_with_no_shell(box):
    boot(box)
    found = settings(box)
    assert sorted(found) == ["10-ethernet.network", "20-usb-ethernet.network", "hostname"]
    assert {"DHCP=ipv4", "LinkLocalAddressing=yes", "MulticastDNS=yes"} <= set(
        found["10-ethernet.network"].split()
    )


def test_a_file_is_used_once_and_its_passwords_are_removed(box):
    boot(box, NETWORK + '[admin]\npassword = "a long secret"\n')
    found = settings(box)
    assert found["hostname"] == "oob1\n" and "Address=192.0.2.5/24" in found["10-ethernet.network"]
    # The test vector of IEEE 802.11i.
    assert (
        "psk=f42c6fc52df0ebef9ebb4b90b38a5f902e83fe1b135a70e23aed762e9710a12e" in found["wpa_supplicant.conf"]
    )
    (applied,) = box.boot.iterdir()
    left = tomllib.loads(applied.read_text())
    assert left["wifi"]["ssid"] == "IEEE" and "password" not in left["wifi"] | left["admin"]
    assert "a long secret" not in box.cli("audit", "export").stdout
    assert box.json("user", "list")[0]["has_password"]

    boot(box)
    assert settings(box) == found
    boot(box, '[wifi]\n[ethernet]\naddress = "DHCP"\n')
    found = settings(box)
    assert found["hostname"] == "oob1\n" and "DHCP=ipv4" in found["10-ethernet.network"]
    assert "wpa_supplicant.conf" not in found


@pytest.mark.parametrize(
    "saved",
    [
        NETWORK.replace("\n", "\r\n").encode("utf-8-sig"),
        NETWORK.encode("utf-16"),
        NETWORK.replace('= "', "= “").replace('"\n', "”\n").encode(),
    ],
    ids=["notepad", "notepad-unicode", "textedit"],
)
def test_a_file_reads_the_same_from_any_editor(box, saved):
    boot(box, NETWORK)
    clean = settings(box)
    (box.system / "hostname").unlink()
    boot(box, saved, name="portcullis-setup.toml.txt")
    assert settings(box) == clean


@pytest.mark.parametrize(
    ("setup", "report"),
    [
        (NETWORK.replace("/24", ""), ":5: `192.0.2.5` is not an address with its prefix"),
        (NETWORK.replace("gateway", "gatway"), "Did you mean `gateway`?"),
        (NETWORK.replace('country = "de"', ""), "`country` must be two letters"),
        (NETWORK.replace('"password"', "top secret"), ":10:"),
        (NETWORK.replace('"192.0.2.1"]', '"a\\nb"]'), "not the name or address of a time server"),
        (NETWORK + '[admin]\nssh_key = "AAAA"', "not an OpenSSH public key"),
        (NETWORK + "[panel]\nbutton = 17\nled = 17", "does not fit"),
        ("{\\rtf1\\ansi", "Make Plain Text"),
    ],
    ids=range(8),
)
def test_a_mistake_changes_nothing_and_is_reported_beside_the_file(box, setup, report):
    boot(box)
    before = settings(box)
    assert "top secret" not in boot(box, setup, status=1).stderr
    assert report in (box.boot / "portcullis-setup-error.txt").read_text()
    assert settings(box) == before and (box.boot / "portcullis-setup.toml").read_text() == setup
    boot(box, NETWORK)
    assert [path.name for path in box.boot.iterdir()] == ["portcullis-setup.applied.toml"]


def test_a_locked_out_owner_resets_the_admin_and_the_panel_and_keeps_the_rest(box):
    box.config |= {"gpio": {"simulated": True}, "panel": {"button": 17}}
    lost = User(listen_for_ssh(box).start(), "admin", "admin")
    box.agent("kept")
    box.stop()
    lost_key = lost.key.rename(box.dir / "lost")
    owner = User(box, "admin")
    boot(box, f'admin = {{ ssh_key = "{owner.public_key.read_text().strip()}", shell = true }}\n[panel]\n')
    assert settings(box)["authorized_keys"] == owner.public_key.read_text()
    box.config = tomllib.loads(box.config_file.read_text())
    assert box.config["panel"] == {}
    box.start()
    assert "kept" in owner.ssh("agent", "list").stdout
    assert [entry["detail"]["via"] for entry in box.json("audit", "list", "--event", "user.reset")] == [
        "card"
    ]
    lost_key.replace(owner.key)
    owner.public_key.unlink()
    owner.ssh("status", status=255)


def test_the_firmware_is_told_the_level_that_keeps_each_load_powered(box):
    box.device(
        "a",
        power={"gpio": 23, "active": "high", "wiring": "normally-closed"},
        reset={"gpio": 24, "active": "low"},
    )
    box.device("b", power={"gpio": 25, "active": "high", "wiring": "normally-open"})
    box.write_config()
    boot(box, command="relays")
    assert (box.boot / "relays.txt").read_text().splitlines()[1:] == [
        "gpio=23=op,dl",
        "gpio=24=op,dh",
        "gpio=25=op,dh",
    ]


def test_the_example_on_the_card_is_valid(box):
    assert (
        box.json("card", "check", ROOT / "firmware-image/boot/portcullis-setup.example.toml")["name"]
        == "oob1"
    )
