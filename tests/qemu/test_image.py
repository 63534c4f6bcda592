"""The image that ships, changed only by a set-up file. Each step goes on from the one before."""

import contextlib
import http.client
import itertools
import json
import os
import random
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from machine import ADDRESSES, Machine, patiently

from harness import ROOT, Agent

BUTTON, RELAY = 5, 6
WIFI_PASSWORD = "not left on the card"


@pytest.fixture
def pi():
    pi = Machine("virt")
    yield pi
    if pi.pid:
        pi.unplug_all()


@pytest.fixture(scope="module", autouse=True)
def power_off_at_the_end():
    yield
    for board in () if os.environ.get("KEEP") else ("virt", "raspi3b"):
        Machine(board).power_off()


def console(pi, host):
    return next(found for found in pi.json("hosts") if found["name"] == host)["console"]["state"]


def connect(pi, replies=None):
    """Boots if need be, and plugs sw1 in."""
    pi.power_on(BUTTON)
    patiently(lambda: console(pi, "sw1") == "offline", "the last adapter to go")
    device = pi.plug(1, replies)
    patiently(lambda: console(pi, "sw1") != "offline", "sw1 to come online")
    return device


def new_agent(pi, name):
    """On the box itself, where no change needs the button."""
    command = f"portcullis agent revoke {name} >/dev/null 2>&1; portcullis agent add {name} --json"
    return Agent(pi, json.loads(pi.shell(command))["token"])


def configure(pi, host, line):
    """Adds a line to a host's table, once."""
    edit = f"grep -qF '{line}' $file || sed -i '/^\\[hosts.{host}\\]/a {line}' $file"
    pi.shell(f"file=/etc/portcullis/portcullis.toml; {edit}; portcullis reload")


def test_step_1_first_boot_provisions_the_admin(pi):
    pi.flash()
    pi.put_as_notepad(
        "portcullis-setup.toml.txt",
        f"""name = "oob1"
        ntp = ["10.0.2.3"]
        usb_ethernet.address = "{ADDRESSES["second"]}/24"
        wifi = {{ ssid = "ops", password = "{WIFI_PASSWORD}", country = "DE" }}
        admin = {{ ssh_key = "{pi.new_key("owner")}", shell = true }}
        panel.button = {BUTTON}
        """,
    )
    pi.power_on(BUTTON)
    assert [(user["name"], user["role"]) for user in pi.json("user list")] == [("admin", "admin")]
    (pi.dir / "ca.pem").write_text(pi.shell("cat /var/lib/portcullis/tls/ca.pem"))
    assert pi.http("GET", "/healthz").text == "ok\n"
    with (pi.dir / "card.img").open("rb") as card:
        assert WIFI_PASSWORD.encode() not in card.read(260 << 20)


def test_step_1_the_service_is_confined_on_a_read_only_root(pi):
    pi.power_on(BUTTON)
    assert pi.shell("systemctl is-system-running --wait || systemctl --failed") == "running"
    assert pi.json("status")["alarms"] == []
    status = pi.shell("cat /proc/$(systemctl show -P MainPID portcullis)/status")
    assert re.search(r"Uid:\t[1-9].*CapBnd:\t0{16}.*NoNewPrivs:\t1.*Seccomp:\t2", status, re.DOTALL)
    print(pi.shell("systemd-analyze security --threshold=20 portcullis").splitlines()[-1])
    assert pi.shell("hostname; findmnt -no OPTIONS / | cut -c-3; swapon").split() == ["oob1", "ro,"]
    assert int(pi.shell("findmnt -bno SIZE /data")) > 2 << 30
    assert pi.shell("cat /sys/class/watchdog/watchdog0/state") == "active"
    assert pi.shell("cut -d: -f2 /etc/shadow | tr -d '*!\\n'") == ""
    assert "10.0.2.3" in pi.shell("timedatectl show-timesync -P SystemNTPServers")


def test_step_1_the_service_can_ask_for_the_clock_to_be_set(pi):
    pi.power_on(BUTTON)
    wanted = int(time.time()) + 86400
    ask = f'$s = IO::Socket::UNIX->new("/run/portcullis-clock.sock"); print $s "{wanted}\\n"; print <$s>'
    assert pi.shell(f"setpriv --reuid portcullis perl -MIO::Socket::UNIX -e '{ask}'") == "ok"
    assert int(pi.shell("date +%s")) >= wanted


def test_step_2_an_adapter_keeps_its_host_when_replugged_in_another_order(pi):
    pi.power_on(BUTTON)

    def plug(*sockets):
        for count, number in enumerate(sockets, 1):
            pi.plug(number, {"show socket": f"socket {number}"})
            patiently(lambda count=count: len(pi.json("adapters")) == count, "the adapter")
            patiently(
                lambda n=number: pi.shell(f"ls /dev/portcullis/usb-{n} 2>/dev/null || true"), "its name"
            )
        return pi.shell("readlink /dev/portcullis/usb-1")

    def check():
        for number in (1, 2):
            patiently(lambda n=number: console(pi, f"sw{n}") != "offline", "the console")
            assert pi.admin(f"run sw{number} show socket").strip() == f"socket {number}"

    before = plug(1, 2)
    for number in {1, 2} - {int(host["name"][-1]) for host in pi.json("hosts")}:
        pi.admin(
            f"adapters adopt sw{number} --adapter /dev/portcullis/usb-{number} --agents gated --baud 115200"
        )
    check()
    pi.unplug_all()
    patiently(lambda: console(pi, "sw1") == console(pi, "sw2") == "offline", "both to go")
    assert plug(2, 1) != before
    check()


def test_step_3_a_real_edge_on_the_button_line_approves_an_agents_request(pi):
    switch, agent = connect(pi), new_agent(pi, "claude")
    request = agent.ask("sw1", "show version")
    patiently(lambda: pi.json("requests")[0]["armed"], "the request to arm itself")
    assert (request["status"], switch.received) == ("pending", b"")
    pi.drive(BUTTON, high=False)
    patiently(lambda: switch.received, "the press to count")
    pi.drive(BUTTON, high=True)
    assert agent.finish(request)["output"] == "Test OS 1.0"
    cleared = pi.json(f"audit list --event request.approved --request {request['request_id']}")[0]["detail"][
        "cleared"
    ]
    assert cleared["how"] == "button" and not cleared.get("simulated")


def test_step_4_a_power_cycle_shows_on_the_relay_line_and_a_restart_does_not(pi):
    pi.power_on(BUTTON)
    # Powered is high, so a line that was let go or claimed low would show.
    configure(pi, "sw1", f'power = {{ gpio = {RELAY}, active = "low", wiring = "normally-closed" }}')
    patiently(lambda: pi.level(RELAY), "the line to be claimed")
    pi.record_edges()
    # QEMU takes each line to be low when it starts to record, so it misses the first fall.
    pi.admin("power sw1 cycle")
    assert pi.level(RELAY)
    pi.edges.clear()
    pi.admin("power sw1 cycle")
    assert pi.level(RELAY) and pi.edges == [(RELAY, False), (RELAY, True)]

    # The last is a hang, which only the watchdog ends.
    for trouble in ("restart", "kill -s KILL", "kill -s STOP"):
        process = pi.shell("systemctl show -P MainPID portcullis")
        pi.shell(f"systemctl {trouble} portcullis")
        is_back = (
            f"systemctl is-active portcullis && [ $(systemctl show -P MainPID portcullis) != {process} ]"
        )
        patiently(lambda check=is_back: pi.accepts("root", "shell", check), "the daemon to come back")
        assert pi.json("power sw1 status")["power"] == "on"
        assert pi.level(RELAY) and len(pi.edges) == 2
    patiently(
        lambda: f"gpio={RELAY}=op,dh" in pi.shell("cat /boot/firmware/relays.txt"), "the firmware's level"
    )


def test_step_5_after_each_power_cut_the_chain_verifies_and_holds_all_that_was_sent(pi):
    pi.power_on(BUTTON)
    rule = '[[rules]]\\nagents = ["flood"]\\nthen = "allow"\\n'
    pi.shell(f"file=/etc/portcullis/portcullis.toml; grep -q flood $file || printf '\\n{rule}' >>$file; sync")
    pi.shell("portcullis reload")
    agent, numbers, chance = new_agent(pi, "flood"), itertools.count(int(time.time())), random.Random(7)

    def flood():
        with contextlib.suppress(OSError, http.client.HTTPException):
            while True:
                agent.ask("sw1", f"show item {next(numbers)}", wait_ms=20_000)

    for kill in range(int(os.environ.get("KILLS", 10))):
        switch, enough = connect(pi), chance.randint(3, 12)
        workers = [threading.Thread(target=flood, daemon=True) for _ in range(3)]
        for worker in workers:
            worker.start()
        patiently(lambda switch=switch, enough=enough: len(switch.commands) >= enough, "commands to flow")
        time.sleep(chance.random())
        pi.power_off()
        for worker in workers:
            worker.join()

        pi.power_on(BUTTON)
        assert pi.json("audit verify")["ok"]
        patiently(lambda: pi.level(RELAY) and not pi.json("status")["alarms"], "the relay and the button")
        entries = map(json.loads, pi.admin("audit export").splitlines())
        sent = " ".join(
            json.dumps(entry["detail"]) for entry in entries if entry["event"] == "request.sending"
        )
        assert [command for command in switch.commands if command not in sent] == []
        print(f"cut {kill + 1}: the {len(switch.commands)} commands that the device saw are on record")


def test_step_6_it_is_reached_on_the_second_interface_with_the_first_down(pi):
    pi.power_on(BUTTON)
    pi.qmp("set_link", name="first", up=False)
    try:
        patiently(
            lambda: pi.shell("cat /sys/class/net/eth0/carrier", link="second") == "0", "the link to drop"
        )
        assert pi.http("GET", "/healthz", link="second").status == 200
        assert pi.json("status", link="second")["alarms"] == []
        patiently(
            lambda: "169.254." in pi.shell("ip -4 address show usb0", link="second"), "a link-local address"
        )
        assert "yes" in pi.shell("resolvectl mdns usb0", link="second")
    finally:
        pi.qmp("set_link", name="first", up=True)


def test_step_6_wifi_joins_a_network_beside_the_cables(pi):
    """The kernel simulates two radios. The box takes the first, and the second is an access point."""
    pi.power_on(BUTTON)
    network = f'ssid="ops"\nmode=2\nfrequency=2412\nkey_mgmt=WPA-PSK\nproto=RSN\npsk="{WIFI_PASSWORD}"'
    pi.upload("/tmp/access-point.conf", f"network={{\n{network}\n}}\n".encode())
    pi.shell("modprobe mac80211_hwsim radios=2 && udevadm settle")
    pi.shell("systemd-run wpa_supplicant -i wlan1 -c /tmp/access-point.conf")
    patiently(lambda: pi.shell("cat /sys/class/net/wlan0/operstate") == "up", "the handshake")
    assert pi.shell("cat /sys/class/net/eth0/carrier /sys/class/net/usb0/carrier").split() == ["1", "1"]


def test_step_6_a_laptop_on_a_direct_cable_finds_it_by_name(pi):
    pi.power_off()
    laptop = ["unshare", "--net", "--map-root-user", sys.executable, Path(__file__).with_name("laptop.py")]
    address = pi.run(*laptop, "oob1.local", env=os.environ | {"PYTHONPATH": str(ROOT / "tests/e2e")})
    assert address.startswith("169.254.")


def test_step_6_the_recovery_file_restores_a_lost_admin(pi):
    pi.power_off()
    for lost in pi.dir.glob("owner.key*"):
        lost.rename(lost.with_name(lost.name.replace("owner", "lost")))
    pi.put_as_notepad("portcullis-setup.toml", f'[admin]\nssh_key = "{pi.new_key("owner")}"\nshell = true\n')
    pi.power_on(BUTTON)
    assert [host["name"] for host in pi.json("hosts")] == ["sw1", "sw2"]
    assert pi.json("audit list --event user.reset")[0]["detail"]["via"] == "card"
    assert pi.json("audit verify")["ok"] and pi.shell("hostname") == "oob1"
    assert not pi.accepts("admin", "ssh", "status", key="lost")
    assert not pi.accepts("root", "shell", "true", key="lost")


def test_upkeep_upgrading_or_removing_the_package_keeps_the_data_and_the_relay(pi):
    pi.power_on(BUTTON)
    pi.upload("/tmp/new.deb", Path(os.environ["PACKAGE"]).read_bytes())
    patiently(lambda: pi.level(RELAY), "the line to be claimed")
    pi.record_edges()
    pi.admin("power sw1 cycle")
    assert pi.level(RELAY)
    pi.edges.clear()

    process = pi.shell("systemctl show -P MainPID portcullis")
    pi.shell("portcullis-upgrade /tmp/new.deb")
    assert pi.shell("systemctl show -P MainPID portcullis") not in ("0", process)
    assert pi.shell("findmnt -no OPTIONS /").startswith("ro,")
    pi.shell("mount -o remount,rw / && dpkg --remove portcullis && portcullis-upgrade /tmp/new.deb")
    pi.power_on(BUTTON)
    assert pi.level(RELAY) and pi.edges == []
    assert [host["name"] for host in pi.json("hosts")] == ["sw1", "sw2"] and pi.json("audit verify")["ok"]


def test_upkeep_a_backup_moves_the_box_to_a_new_card(pi):
    pi.power_on(BUTTON)
    command = pi.ssh_command("admin", "ssh", "backup --recordings -")
    backup = subprocess.run(command, cwd=pi.dir, input=b"long enough\n", stdout=subprocess.PIPE, check=True)
    known = pi.run("ssh-keygen", "-f", "known_hosts", "-F", "ssh")
    old = {name: (pi.dir / name).read_text() for name in ("owner.key", "ca.pem")}

    pi.flash()
    admin = f'[admin]\nname = "spare"\nssh_key = "{pi.new_key("owner")}"\nshell = true\n'
    pi.put_as_notepad("portcullis-setup.toml", admin)
    pi.power_on(BUTTON)
    assert pi.shell("cat /var/lib/portcullis/tls/ca.pem") != old["ca.pem"].strip()
    pi.upload("/tmp/box.age", backup.stdout)
    pi.shell("echo long enough | portcullis restore /tmp/box.age")

    # What the old box's people hold still works: their key, its host key and its CA.
    (pi.dir / "old.key").write_text(old["owner.key"])
    (pi.dir / "old.key").chmod(0o600)
    (pi.dir / "ca.pem").write_text(old["ca.pem"])
    (pi.dir / "known_hosts").write_text(known)
    patiently(lambda: pi.accepts("admin", "ssh", "status", key="old"), "the restored box")
    assert pi.http("GET", "/healthz").status == 200
    assert [host["name"] for host in pi.json("hosts", key="old")] == ["sw1", "sw2"]
    assert "socket 2" in pi.admin("log sw2", key="old")
    assert pi.json("audit list --event backup.restored", key="old")
    assert pi.json("audit verify", key="old")["ok"]


def test_upkeep_a_box_with_no_admin_shows_its_link_on_the_screen(pi):
    pi.power_on(BUTTON)
    pi.shell("portcullis user remove admin; systemctl restart portcullis")
    link = re.search(r"https://\S+", pi.shell("portcullis setup-link"))[0]
    patiently(lambda: link in pi.shell("cat /dev/vcs1"), "the link on the first virtual console")


def test_step_7_it_boots_on_a_pi_3_with_no_set_up_file_and_serves_its_page():
    Machine("virt").power_off()
    pi = Machine("raspi3b")
    pi.flash()
    pi.power_on()
    page = pi.http("GET", "/", trusted=False)
    assert page.status == 200 and "<title>" in page.text
    patiently(lambda: "portcullis-link.txt" in pi.fat("mdir", "-b"), "the set-up link on the card")
    patiently(lambda: "https://" in pi.fat("mtype", "::portcullis-link.txt"), "its text")
