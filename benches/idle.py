"""What the daemon costs while 48 ports, which have each shown a prompt, say nothing.

It has every listener open, and feeds a watchdog as it does under systemd.
"""

import os
import re
import socket
import time

from harness import ROOT, Box, eventually
from harness.people import listen_for_ssh
from kit import Usage, heading, memory_mib, peers, scaled, table, verdict

PORTS = 48
PROMPT = b"switch#"
# Long enough for the prompts to have been synced.
SETTLE = 12


def watchdog(box):
    """The environment that the shipped unit gives."""
    seconds = re.search(r"^WatchdogSec=(\d+)s?$", (ROOT / "systemd/portcullis.service").read_text(), re.M)[1]
    listener = box._cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    listener.bind(str(box.dir / "notify"))
    return {"NOTIFY_SOCKET": listener.getsockname(), "WATCHDOG_USEC": f"{seconds}000000"}


def stored(box):
    return {path: path.stat().st_mtime_ns for path in box.state_dir.rglob("*")}, box.log


with Box() as box:
    devices, paths = zip(*(peers.open_line(box) for _ in range(PORTS)), strict=True)
    hosts = peers.add_hosts(listen_for_ssh(box), paths)
    box.start(env=watchdog(box))
    for device, host in zip(devices, hosts, strict=True):
        os.write(device, PROMPT)
        eventually(lambda host=host: box.cli("log", host, "--raw", text=False).stdout == PROMPT, host)
    time.sleep(SETTLE)
    before = stored(box)
    with Usage(box.daemon.pid) as usage:
        time.sleep(scaled(32))
    assert usage.written or stored(box) == before, "a file changed, though no write was counted"

    heading(f"{PORTS} idle ports")
    rows = [
        ["Of one core", f"{usage.cpu:.3f}%", verdict(usage.cpu, 0.1, "%")],
        ["Written to disk", f"{usage.written} bytes", verdict(usage.written, 0)],
        ["Memory", f"{memory_mib(box.daemon.pid):.0f} MiB", ""],
    ]
    table(["", "Portcullis", "Goal"], rows)
