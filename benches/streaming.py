"""What a server costs while 48 ports each stream 115200 baud in the 62-byte packets of a USB adapter.

Servers run one after another on the same stream. Only the server's processes count, not the viewers'. Every
recording and every viewer's copy must equal what was sent.
"""

import functools
import os
import subprocess
import time

from harness import Box, eventually
from harness.people import User, listen_for_ssh
from kit import Usage, heading, memory_mib, peers, scaled, table, verdict

PORTS = 48
SECONDS = scaled(15)
PACKET = 62
PERIOD = PACKET * 10 / peers.BAUD
PROBE = b"@"
# Sends every 50 ms, as Portcullis does on a line that only streams. Echo is then as slow.
BATCHING = {"dev-to-net-bufsize": 4096, "chardelay-min": 50_000, "chardelay-max": 50_000}


def packets(port):
    for count in range(int(SECONDS / PERIOD)):
        line = f"{count:06}: Gi1/0/{port} {count * 7919 % 100_000} packets input, {count * port % 997} runts "
        yield line.ljust(PACKET - 2, ".").encode() + b"\r\n"


def stream(devices, sent):
    """Ports take turns, as independent adapters do."""
    began = time.monotonic()
    for turn in range(len(sent[0]) * PORTS):
        if (early := began + turn * PERIOD / PORTS - time.monotonic()) > 0:
            time.sleep(early)
        count, port = divmod(turn, PORTS)
        os.write(devices[port], sent[port][count])


def viewer(box, device, *command, stdin=subprocess.PIPE):
    """Returns what reads its copy, once output reaches it."""
    copy = box.dir / f"viewer-{device}"
    with copy.open("wb") as screen:
        peers.run(box, *command, stdin=stdin, stdout=screen)
    eventually(lambda: os.write(device, PROBE) and PROBE in copy.read_bytes(), f"{command} to show output")
    return copy.read_bytes


def viewers(box, devices, commands):
    return [viewer(box, device, *command) for device, command in zip(devices, commands, strict=True)]


# Each server gives its process id, and lists of what reads a copy of each port.


def portcullis(box, devices, paths, watched):
    hosts = peers.add_hosts(listen_for_ssh(box), paths)
    ann = User(box, "ann", "operator")
    box.start()
    copies = [[lambda host=host: box.cli("log", host, "--raw", text=False).stdout for host in hosts]]
    if watched:
        commands = [ann.command(host=host, options=peers.AT_A_TERMINAL) for host in hosts]
        copies.append(viewers(box, devices, commands))
    return box.daemon.pid, copies


def conserver(box, _, paths):
    process, logs = peers.conserver(box, paths)
    return process.pid, [[log.read_bytes for log in logs]]


def ser2net(box, devices, paths, options):
    process, connections = peers.ser2net(box, paths, options)
    ends = zip(devices, connections, strict=True)
    return process.pid, [[viewer(box, device, "cat", stdin=connection) for device, connection in ends]]


def sshd(box, devices, paths):
    server = peers.Sshd(box, User(listen_for_ssh(box), "ann"))
    commands = [server.command(*peers.picocom(path)) for path in paths]
    return server.pid, [viewers(box, devices, commands)]


def measure(server):
    """Per cent of a core, and MiB."""
    with Box() as box:
        devices, paths = zip(*(peers.open_line(box) for _ in range(PORTS)), strict=True)
        pid, copies = server(box, devices, paths)
        sent = [list(packets(port)) for port in range(PORTS)]
        # What comes before the last of these is the server's greeting.
        for device in devices:
            os.write(device, PROBE)
        with Usage(pid) as usage:
            stream(devices, sent)
        memory = memory_mib(pid)
        for readers in copies:
            for read, whole in zip(readers, map(b"".join, sent), strict=True):
                eventually(lambda r=read, w=whole: r().rpartition(PROBE)[2] == w, "a copy with every byte")
        return usage.cpu, memory


def compare(servers, against, most_mib=None):
    costs, rows = {name: measure(server) for name, server in servers.items()}, []
    for name, (cpu, memory) in costs.items():
        ratio, ours = cpu / costs[against][0], name == "Portcullis"
        goals = [verdict(ratio, 0.5), verdict(memory, most_mib, " MiB")] if ours else []
        rows.append(
            [name, f"{cpu:.1f}%", f"{ratio:.2f}", f"{memory:.0f} MiB", "; ".join(filter(None, goals))]
        )
    table(["", "Of one core", f"Of {against}", "Memory", "Goal"], rows)


heading(f"{PORTS} streaming ports, recorded")
compare({"Portcullis": functools.partial(portcullis, watched=False), "conserver": conserver}, "conserver")

heading(f"{PORTS} streaming ports with a viewer on each")
with_viewers = {
    "Portcullis": functools.partial(portcullis, watched=True),
    "ser2net on plain TCP": functools.partial(ser2net, options={}),
    "ser2net on plain TCP, tuned": functools.partial(ser2net, options=BATCHING),
    "sshd with picocom": sshd,
}
compare(with_viewers, "ser2net on plain TCP", most_mib=40)
