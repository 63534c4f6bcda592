"""The daemon's CPU while 48 ports each stream 115200 baud in the 62-byte packets of a USB adapter.

Run it with PYTHONPATH=tests/e2e, and PORTCULLIS_BIN naming the program. It checks that no byte is lost.
"""

import argparse
import os
import subprocess
import time
import tty
from pathlib import Path

from harness import Box, eventually

PACKET = b"%LINK-3-UPDOWN: Interface GigabitEthernet1/0/1, changed state"[:60] + b"\r\n"
PERIOD = len(PACKET) / 11520


def cpu_seconds(pid):
    return (
        sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9
    )


def stream(masters, seconds):
    """Ports take turns, as independent adapters do. Returns the packets that each was sent."""
    began, rounds = time.monotonic(), int(seconds / PERIOD)
    for turn in range(rounds * len(masters)):
        if (early := began + turn * PERIOD / len(masters) - time.monotonic()) > 0:
            time.sleep(early)
        os.write(masters[turn % len(masters)], PACKET)
    return rounds


def measure(ports, seconds, watched):
    with Box() as box:
        ptys = {f"sw{number}": os.openpty() for number in range(ports)}
        for name, (_, line) in ptys.items():
            tty.setraw(line)
            box.config["hosts"][name] = {"serial": os.ttyname(line), "baud": 115200}
        box.start()
        for name in ptys if watched else []:
            with (box.dir / name).open("wb") as copy:
                pipes = {"stdin": subprocess.DEVNULL, "stdout": copy, "stderr": subprocess.PIPE}
                box.spawn("console", name, "--watch", **pipes).stderr.readline()
        before, began = cpu_seconds(box.daemon.pid), time.monotonic()
        sent = PACKET * stream([master for master, _ in ptys.values()], seconds)
        share = (cpu_seconds(box.daemon.pid) - before) / (time.monotonic() - began)
        for name in ptys:
            eventually(lambda name=name: box.cli("log", name, "--raw", text=False).stdout == sent, name)
            eventually(lambda name=name: not watched or (box.dir / name).read_bytes() == sent, name)
        return share


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ports", type=int, default=48)
    parser.add_argument("--seconds", type=float, default=10)
    options = parser.parse_args()
    for label, watched in ("recording only", False), ("a `console --watch` on each", True):
        print(f"{label}: {measure(options.ports, options.seconds, watched):.1%} of a core")


if __name__ == "__main__":
    main()
