"""A made-up /sys and /dev with USB-serial adapters in it, named by the real udev from the shipped rules."""

import re
import shutil
import subprocess

from .box import ROOT

# Driver, vendor, product, name.
FT232 = ("ftdi_sio", "0403", "6001", "FT232R USB UART")
FT4232 = ("ftdi_sio", "0403", "6011", "Quad RS232-HS")
CP2102 = ("cp210x", "10c4", "ea60", "CP2102 USB to UART Bridge Controller")
CH340 = ("ch341", "1a86", "7523", "USB Serial")
MOS7840 = ("mos7840", "9710", "7840", "USB-Serial Controller")
ACM = ("cdc_acm", "05a6", "0009", "Cisco USB Console")
MODEM = ("option", "2c7c", "0125", "EG25-G")

# udev sees nothing of this machine's own devices or rules.
UDEV = """
mount --bind "$1/sys" /sys; mount --bind "$1/etc/group" /etc/group; mount --bind "$2" /usr/lib/udev/rules.d
mount -t tmpfs none /etc/udev; mount -t tmpfs none /run; mount -t tmpfs none /dev
SYSTEMD_DEVICE_VERIFY_SYSFS=0 exec udevadm test "$3"
"""


class Usb:
    def __init__(self, box):
        self.root = box.dir / "root"
        self.links = self.root / "dev/portcullis"
        self._ttys = {}
        for folder in ("sys/class/tty", "dev", "etc"):
            (self.root / folder).mkdir(parents=True)
        (self.root / "etc/group").write_text("portcullis:x:777:\n")
        box.env["PORTCULLIS_SYSROOT"] = str(self.root)

    def plug(self, model, socket, serial=None, line=None, interfaces=1, ports=1):
        """`socket` is as the kernel writes it: `1-1.2`. Returns what udev said of each port."""
        driver, vendor, product, name = model
        bus, devpath = socket.split("-")
        folder = self._device(self.root / "sys/devices/platform/xhci", "platform") / f"usb{bus}"
        self._usb(folder, bus, "0", "1d6b", "0002", serial="xhci-hcd.0")
        for depth in range(1, devpath.count(".") + 1):
            hub = ".".join(devpath.split(".")[:depth])
            folder = self._usb(folder / f"{bus}-{hub}", bus, hub, "2109", "3431", serial="HUB")
        usb = self._usb(folder / socket, bus, devpath, vendor, product, product=name, serial=serial)
        said = []
        for number in range(interfaces):
            facts = {"bInterfaceNumber": f"{number:02}", "bInterfaceClass": "ff"}
            uevent = "DEVTYPE=usb_interface"
            interface = self._device(usb / f"{socket}:1.{number}", "usb", uevent, driver, **facts)
            said += [self._port(socket, interface, driver, port, line) for port in range(ports)]
        return said

    def unplug(self, socket):
        for tty, links in self._ttys.pop(socket):
            (self.root / "sys/class/tty" / tty).unlink()
            for path in (*links, self.root / "dev" / tty):
                path.unlink(missing_ok=True)
        if not any(self.links.iterdir()):
            self.links.rmdir()
        shutil.rmtree(next((self.root / "sys/devices").rglob(socket)))

    def _port(self, socket, parent, driver, port, line):
        prefix = "ttyACM" if driver == "cdc_acm" else "ttyUSB"
        number = next(n for n in range(99) if not (self.root / f"sys/class/tty/{prefix}{n}").is_symlink())
        tty = f"{prefix}{number}"
        if prefix == "ttyUSB":
            parent = self._device(parent / tty, "usb-serial", "", driver, port_number=port, latency_timer=8)
        folder = self._device(parent / "tty" / tty, "tty", f"MAJOR=188\nMINOR={number}\nDEVNAME={tty}")
        (folder / "device").symlink_to("../..")
        in_sys = folder.relative_to(self.root / "sys")
        (self.root / "sys/class/tty" / tty).symlink_to(f"../../{in_sys}")
        node = self.root / "dev" / tty
        node.symlink_to(line.path) if line else node.touch()
        command = ["unshare", "-rm", "sh", "-ec", UDEV, "-", self.root, ROOT / "udev", f"/sys/{in_sys}"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        said = dict(re.findall(r"^(\w+)=(.*)", done.stdout, re.M))
        links = [self.root / link.lstrip("/") for link in said.get("DEVLINKS", "").split()]
        for link in links:
            link.parent.mkdir(exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(f"../{tty}")
        self._ttys.setdefault(socket, []).append((tty, links))
        latency = parent / "latency_timer"
        return said | {
            "links": sorted(link.name for link in links),
            "owned": "GROUP 777" in done.stderr,
            "latency": latency.exists() and int(latency.read_text().split()[0]),
        }

    def _usb(self, folder, bus, devpath, vendor, product_id, **facts):
        facts |= {"busnum": bus, "devpath": devpath, "idVendor": vendor, "idProduct": product_id}
        return self._device(folder, "usb", "DEVTYPE=usb_device", "usb", **facts)

    def _device(self, folder, subsystem, uevent="", driver=None, **facts):
        if not folder.exists():
            folder.mkdir(parents=True)
            (folder / "subsystem").symlink_to(f"/sys/bus/{subsystem}")
            if driver:
                (folder / "driver").symlink_to(f"/sys/bus/{subsystem}/drivers/{driver}")
            for name, value in {"uevent": uevent, **facts}.items():
                if value is not None:
                    (folder / name).write_text(f"{value}\n")
        return folder
