"""An emulated Pi with the image on its card. The guest reaches no network but QEMU's own."""

import contextlib
import http.client
import json
import os
import select
import signal
import socket
import ssl
import subprocess
import time
from pathlib import Path

from harness import ROOT, Device

WORK = ROOT / "target/qemu"
# Seconds. Emulation on a busy machine is slow, and only a failing step waits this long.
PATIENCE = 900
FAT_OFFSET = 4 << 20
PORTS = {"https": 8443, "ssh": 2222, "shell": 22}
# QEMU's DHCP gives the first; the set-up file gives the second.
ADDRESSES = {"first": "10.0.2.15", "second": "10.0.3.77"}
# Added to the image's own kernel command line, so that a slow emulator is not taken for a fault.
SLOW = "systemd.default_timeout_start_sec=900 systemd.show_status=1"
BOARDS = {
    "virt": "-M virt -cpu cortex-a53 -smp 2 -m 1024 -device i6300esb -action watchdog=none"
    " -drive file=card.img,format=raw,if=none,id=card -device virtio-blk-pci,drive=card"
    " -device qemu-xhci,id=xhci -device virtio-net-pci,netdev=first,romfile="
    " -device usb-net,netdev=second,bus=xhci.0,port=4 -serial file:console.log",
    "raspi3b": "-M raspi3b -accel tcg,thread=single -dtb bcm2837-rpi-3-b.dtb"
    " -drive file=card.img,format=raw,if=sd -device usb-net,netdev=first"
    " -serial null -serial file:console.log",
}
# QEMU 10's Pi has no timer in its watchdog, and resets the board as soon as that is armed.
FOR_BOARD = {"virt": "console=ttyAMA0", "raspi3b": "console=ttyS1 module_blacklist=bcm2835_wdt"}


def patiently(probe, what):
    deadline = time.monotonic() + PATIENCE
    while not (value := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(2)
    return value


class Machine:
    """All that it knows is in its folder, so a later run can take over one that is running."""

    def __init__(self, board):
        self.board, self.dir = board, WORK / board
        self.dir.mkdir(parents=True, exist_ok=True)
        self.devices, self.edges, self._channels = {}, [], {}

    def run(self, *command, **options):
        done = subprocess.run(command, cwd=self.dir, capture_output=True, text=True, **options)
        assert done.returncode == 0, f"{command} gave {done.returncode}: {done.stdout} {done.stderr}"
        return done.stdout

    # The card

    def flash(self):
        self.power_off()
        for path in self.dir.iterdir():
            path.unlink()
        self.run("zstd", "-dcf", "--sparse", os.environ["IMAGE"], "-o", "card.img")
        os.truncate(self.dir / "card.img", 4 << 30)
        for name in ("vmlinuz", "initrd.img", "cmdline.txt", "bcm2837-rpi-3-b.dtb"):
            self.fat("mcopy", f"::{name}", name)

    def fat(self, tool, *arguments, **options):
        return self.run(tool, "-i", f"card.img@@{FAT_OFFSET}", *arguments, **options)

    def put_as_notepad(self, name, text):
        (self.dir / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
        self.fat("mcopy", "-o", name, "::")

    def new_key(self, name):
        for path in self.dir.glob(f"{name}.key*"):
            path.unlink()
        self.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", f"{name}.key")
        return (self.dir / f"{name}.key.pub").read_text().strip()

    # Power

    @property
    def pid(self):
        with contextlib.suppress(OSError, ValueError):
            pid = int((self.dir / "pid").read_text())
            if Path(f"/proc/{pid}/cwd").resolve(strict=True) == self.dir.resolve():
                return pid

    def power_on(self, button=None):
        """Returns once the daemon answers."""
        if not self.pid:
            self.start()
            if button is not None:
                self.drive(button, high=True)

        def serves():
            assert self.pid, f"QEMU has ended: see {self.dir}/console.log"
            with contextlib.suppress(OSError, http.client.HTTPException):
                return self.http("GET", "/healthz", trusted=False, timeout=20).status == 200

        patiently(serves, "the box to serve")

    def start(self, cable=None):
        """`cable` names a tap device to put in the first interface, in place of QEMU's own network."""
        with contextlib.ExitStack() as held:
            free = lambda: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]  # noqa: E731
            ports = {link: {name: free() for name in PORTS} for link in ADDRESSES}
        (self.dir / "ports.json").write_text(json.dumps(ports))
        options = BOARDS[self.board].split()
        for link, address in ADDRESSES.items():
            forwards = [
                f"hostfwd=tcp:127.0.0.1:{ports[link][name]}-{address}:{port}" for name, port in PORTS.items()
            ]
            network = f"net={address.rpartition('.')[0]}.0/24"
            backend = ",".join([f"user,id={link},restrict=on", network, *forwards])
            if cable and link == "first":
                backend = f"tap,id={link},ifname={cable},script=no,downscript=no"
            options += ["-netdev", backend]
        append = f"{(self.dir / 'cmdline.txt').read_text().strip()} {FOR_BOARD[self.board]} {SLOW}"
        options += ["-kernel", "vmlinuz", "-initrd", "initrd.img", "-append", append, "-display", "none"]
        options += ["-qmp", "unix:qmp,server=on,wait=off", "-qtest", "unix:qtest,server=on,wait=off"]
        options += ["-qtest-log", "none", *([] if "-accel" in options else ["-accel", "tcg"])]
        with (self.dir / "qemu.log").open("w") as log:
            qemu = subprocess.Popen(
                [os.environ.get("QEMU", "qemu-system-aarch64"), *options],
                cwd=self.dir,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # As a session leader it would adopt a device's PTY, and end when that hangs up.
                process_group=0,
            )
        (self.dir / "pid").write_text(str(qemu.pid))
        patiently(lambda: (self.dir / "qtest").exists() or qemu.poll() is not None, "QEMU to start")
        assert qemu.poll() is None, (self.dir / "qemu.log").read_text()

    def power_off(self):
        """Pulls the plug."""
        if pid := self.pid:
            os.kill(pid, signal.SIGKILL)
            patiently(lambda: not self.pid, "QEMU to end")
        while self.devices:
            self.devices.popitem()[1].close()
        while self._channels:
            self._channels.popitem()[1].close()
        (self.dir / "qtest").unlink(missing_ok=True)

    # The ways in

    def port(self, name, link="first"):
        return json.loads((self.dir / "ports.json").read_text())[link][name]

    def http(self, method, path, body=None, headers=None, trusted=True, link="first", timeout=PATIENCE):
        context = ssl.create_default_context(cafile=self.dir / "ca.pem" if trusted else None)
        if not trusted:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        connection = http.client.HTTPSConnection(
            "127.0.0.1", self.port("https", link), timeout=timeout, context=context
        )
        with contextlib.closing(connection):
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            response.text = response.read().decode()
            return response

    def ssh_command(self, user, way, command, key="owner", link="first"):
        options = ["IdentitiesOnly=yes", "IdentityAgent=none", "BatchMode=yes", f"HostKeyAlias={way}"]
        options += ["UserKnownHostsFile=known_hosts", "StrictHostKeyChecking=accept-new", "LogLevel=ERROR"]
        login = ["-i", f"{key}.key", "-p", str(self.port(way, link)), f"{user}@127.0.0.1"]
        return ["ssh", "-F", "none", *(f"-o{option}" for option in options), *login, "--", command]

    def accepts(self, *how, **more):
        command = self.ssh_command(*how, **more)
        return subprocess.run(command, cwd=self.dir, capture_output=True, input=b"").returncode == 0

    def admin(self, command, **how):
        """A command of Portcullis, over its own SSH server."""
        return self.run(*self.ssh_command("admin", "ssh", command, **how), input="")

    def json(self, command, **how):
        return json.loads(self.admin(f"--json {command}", **how))

    def upload(self, path, data):
        command = self.ssh_command("root", "shell", f"cat >{path}")
        subprocess.run(command, cwd=self.dir, input=data, check=True)

    def shell(self, command, **how):
        """The maintenance shell, which may come up after the daemon."""
        patiently(lambda: self.accepts("root", "shell", "true", **how), "the maintenance shell")
        return self.run(*self.ssh_command("root", "shell", command, **how), input="").strip()

    # The hardware

    def _channel(self, name):
        if name not in self._channels:
            with socket.socket(socket.AF_UNIX) as connection, contextlib.chdir(self.dir):
                connection.connect(name)
                self._channels[name] = connection.makefile("rwb", buffering=0)
            if name == "qmp":
                self.qmp("qmp_capabilities")
        return self._channels[name]

    def qmp(self, command, **arguments):
        channel = self._channel("qmp")
        channel.write(json.dumps({"execute": command, "arguments": arguments}).encode())
        while "return" not in (answer := json.loads(channel.readline())):
            assert "error" not in answer, answer
        return answer["return"]

    def _qtest(self, command):
        channel = self._channel("qtest")
        channel.write(f"{command}\n".encode())
        while select.select([channel], [], [], PATIENCE)[0]:
            word, *rest = channel.readline().decode().split()
            if word != "IRQ":
                assert word == "OK", rest
                return rest
            self.edges.append((int(rest[1]), rest[0] == "raise"))
        raise TimeoutError(command)

    def _gpio(self):
        children = self.qmp("qom-list", path="/machine/unattached")
        return next(f"/machine/unattached/{child['name']}" for child in children if "pl061" in child["type"])

    def drive(self, line, high):
        self._qtest(f"set_irq_in {self._gpio()} unnamed-gpio-in {line} {int(high)}")

    def level(self, line):
        """Also brings `edges` up to date."""
        return bool(int(self._qtest("readl 0x090303fc")[0], 16) >> line & 1)

    def record_edges(self):
        """From now on QEMU reports each change of an output, however short, into `edges`."""
        self._qtest(f"irq_intercept_out {self._gpio()}")

    def plug(self, socket_number, replies=None):
        """An FTDI adapter with a device behind it."""
        device = self.devices[socket_number] = Device(replies)
        name = f"line{time.monotonic_ns()}"
        self.qmp("chardev-add", id=name, backend={"type": "serial", "data": {"device": device.path}})
        where = {"bus": "xhci.0", "port": str(socket_number), "serial": f"FT00{socket_number}"}
        self.qmp("device_add", driver="usb-serial", id=f"adapter{socket_number}", chardev=name, **where)
        return device

    def unplug_all(self):
        while self.devices:
            socket_number, device = self.devices.popitem()
            self.qmp("device_del", id=f"adapter{socket_number}")
            device.close()
