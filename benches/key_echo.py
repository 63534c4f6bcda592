"""The time from pressing a key in OpenSSH's client to seeing its echo, on a device that echoes at once.

Each contender has its own PTY with `cat` at the far end, and they take turns with a pause between keys,
so that a busy spell falls on both alike and each key finds its path idle, as a typist's does. Portcullis
runs with its defaults, so the console is recorded.
"""

import argparse
import getpass
import os
import statistics
import subprocess
import time
import tty

from harness import Box
from harness.people import User, listen_for_ssh, start_sshd

WARM_UP = 50
PAUSE = 0.01


def echoing_line(box):
    master, line = os.openpty()
    tty.setraw(line)
    cat = subprocess.Popen(["cat"], stdin=master, stdout=master)
    box._cleanup.callback(cat.kill)
    return os.ttyname(line)


def typist(box, command):
    """Returns a function that types one key and waits for it, once the session has proved that it echoes."""
    client = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    box._cleanup.callback(client.kill)
    # Long enough for picocom to open its port, which discards what was typed before.
    time.sleep(2)
    client.stdin.write(b"@@@")
    greeting = b""
    while not greeting.endswith(b"@@@"):
        greeting += (more := client.stdout.read(1))
        assert more, f"{command} ended after {greeting!r}"

    def press(key):
        client.stdin.write(key)
        return client.stdout.read(4096)

    return press


def measure(contenders, rounds):
    """Microseconds for each contender, from keys whose echo was checked."""
    times = {name: [] for name in contenders}
    for count in range(WARM_UP + rounds):
        key = bytes([ord("a") + count % 26])
        for name, press in contenders.items():
            time.sleep(PAUSE)
            started = time.perf_counter()
            echo = press(key)
            times[name].append((time.perf_counter() - started) * 1e6)
            assert echo == key, f"{name} echoed {echo!r} for {key!r}"
    return {name: runs[WARM_UP:] for name, runs in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1000)
    rounds = parser.parse_args().rounds
    with Box() as box:
        listen_for_ssh(box).config["hosts"]["sw1"] = {"serial": echoing_line(box), "baud": 115200}
        ann = User(box, "ann", "operator")
        box.start()
        quiet = ["-tt", "-oLogLevel=error"]
        sshd = [*quiet, "-p", str(start_sshd(box, ann.public_key)), "-l", getpass.getuser()]
        picocom = f"exec picocom --quiet --baud 115200 {echoing_line(box)}"
        contenders = {
            "Portcullis": typist(box, ann.command(host="sw1", options=quiet)),
            "sshd with picocom": typist(box, ann.command(picocom, options=sshd)),
        }
        times = measure(contenders, rounds)

    peer = statistics.median(times["sshd with picocom"])
    print(f"{f'{rounds} keys':22}{'median µs':>10}{'p95 µs':>10}{'of peer':>10}")
    for name, runs in times.items():
        median, p95 = statistics.median(runs), statistics.quantiles(runs, n=20)[-1]
        print(f"{name:22}{median:10.0f}{p95:10.0f}{median / peer:10.2f}")


if __name__ == "__main__":
    main()
