"""From starting the daemon to serving, on a box with a long history."""

import os
import statistics
import subprocess
import time

from kit import duration, heading, memory_mib, scaled, table, verdict
from kit.aged import aged_box
from kit.console_text import PROMPT

ENTRIES, MEGABYTES = 1_000_000, 1000


def stored_files(box):
    return [path for path in box.state_dir.rglob("*") if path.is_file()]


def forget(box):
    """Takes the state folder out of the page cache."""
    for path in stored_files(box):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def time_start(box, agent):
    """Until /healthz answers. By then every console must be open, and show where its recording ended."""
    began = time.perf_counter()
    box.daemon = box.spawn("serve", stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while not (answer := box._serving()):
        time.sleep(0.002)
    seconds, memory = time.perf_counter() - began, memory_mib(box.daemon.pid)
    hosts = agent.list_hosts()["hosts"]
    assert answer.status == 200 and len(hosts) == len(box.lines)
    assert all(host["console"]["state"] != "offline" for host in hosts), hosts
    assert agent.read_console(host=hosts[-1]["name"])["screen"].endswith(PROMPT)
    assert agent.get_command_history()["requests"] and box.json("status")["alarms"] == []
    return seconds, memory


def rows(hosts, goal):
    with aged_box(hosts, ENTRIES, MEGABYTES) as box:
        agent = box.start().agent()
        size = sum(path.stat().st_size for path in stored_files(box) if "recordings" in path.parts)
        assert size > 5e9
        for label, end, prepare in [
            ("after a stop", box.stop, lambda box: None),
            ("after `kill -9`, with nothing cached", box.kill, forget),
        ]:
            runs = []
            for _ in range(scaled(5)):
                end()
                prepare(box)
                runs.append(time_start(box, agent))
            seconds, memory = map(statistics.median, zip(*runs, strict=True))
            cells = [f"{size / 1e9:.1f} GB", duration(seconds), f"{memory:.0f} MiB"]
            yield [f"{hosts} ports, {label}", *cells, verdict(seconds, goal, " s")]


heading("Starting")
table(["", "Recordings", "To serving", "Memory", "Goal"], [*rows(48, goal=1), *rows(480, goal=None)])
