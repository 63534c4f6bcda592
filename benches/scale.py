"""All that reads what a box has stored, through each way in, at the usual size and at ten times that."""

import collections
import contextlib
import json
import os
import selectors
import statistics
import subprocess
import threading
from pathlib import Path

from harness.box import BINARY
from harness.browser import Script, add_user
from harness.people import User, listen_for_ssh
from kit import duration, heading, scaled, table, take_turns
from kit.aged import END_MS, ENTRY_MS, QUIET_HOST, RARE_LINE, aged_box, moment, recording
from kit.console_text import PROMPT

# Hosts, audit entries, and megabytes that a console printed.
USUAL, TENFOLD = (48, 100_000, 100), (480, 1_000_000, 1000)
PORTS, CABLES = 48, 8


class Drained:
    """All of a stream, of which only the size and the end are kept."""

    def __init__(self, read):
        self.size, self._pieces = 0, collections.deque(maxlen=200)
        while piece := read(1 << 16):
            self.size += len(piece)
            self._pieces.append(piece)

    @property
    def text(self):
        return b"".join(self._pieces).decode(errors="replace")

    @property
    def json(self):
        return json.loads(self.text)


def replies(number, hosts):
    """A switch that is cabled to its neighbours in a ring."""
    ports = [f"GigabitEthernet1/0/{port}" for port in range(PORTS)]
    steps = [step for step in range(-CABLES // 2, CABLES // 2 + 1) if step]
    return {
        "show version": f"Cisco IOS Software, Version 15.2(7)E\nsw{number} uptime is 3 weeks\n",
        "show ip interface brief": "".join(f"{port}  unassigned  YES unset  up  up\n" for port in ports),
        "show cdp neighbors detail": "".join(
            f"Device ID: sw{(number + step) % hosts}.example.net\n"
            f"Interface: {ports[step]},  Port ID (outgoing port): {ports[-step]}\n"
            for step in steps
        ),
        "show running-config": "".join(f"interface {port}\n switchport\n!\n" for port in ports) + "end\n",
    }


def play_switches(box):
    """One thread answers on every line, as hundreds of the tests' devices would swamp the machine."""
    selector, stop = selectors.DefaultSelector(), threading.Event()
    for number, line in enumerate(box.lines):
        selector.register(line, selectors.EVENT_READ, (bytearray(), replies(number, len(box.lines))))

    def answer():
        while not stop.is_set():
            for key, _ in selector.select(0.1):
                (typed, known), said = key.data, ""
                for byte in os.read(key.fd, 4096):
                    if byte in b"\r\x03":
                        said += "\n" + known.get(typed.decode(), "") + PROMPT
                        typed.clear()
                    elif byte >= 0x20:
                        typed.append(byte)
                        said += chr(byte)
                os.write(key.fd, said.replace("\n", "\r\n").encode())

    (thread := threading.Thread(target=answer)).start()
    box._cleanup.callback(thread.join)
    box._cleanup.callback(stop.set)


def work(box, hosts, entries, megabytes):
    """Yields what is done, the way in, a function that does it, and a check of what that returns."""
    agent, user, script = box.agent(), User(box, "ann", "admin"), Script(box, add_user(box))
    metrics = {"Authorization": f"Bearer {agent.token}"}

    def run(command, typed=b""):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, env=box.env, bufsize=0, **pipes) as process:
            process.stdin.write(typed)
            process.stdin.close()
            return Drained(process.stdout.read)

    def cli(line, typed=b""):
        return "CLI", lambda: run([BINARY, *line.split()], typed)

    def ssh(line):
        return "SSH", lambda: run(user.command(line))

    def get(path, headers):
        with contextlib.closing(box.connect()) as connection:
            connection.request("GET", path, headers=headers)
            return Drained(connection.getresponse().read)

    def web(path):
        return "web", lambda: get(f"/api/{path}", script.headers)

    def mcp(tool, **arguments):
        return "MCP", lambda: agent.call(tool, **arguments)

    def rows(count):
        return lambda answer: len(answer.json) == count

    def holds(text):
        return lambda answer: text in answer.text

    def whole(answer):
        return answer.size > megabytes * 0.9e6 and PROMPT in answer.text[-4000:]

    def exported(answer):
        return json.loads(answer.text.splitlines()[-1])["seq"] > entries

    def is_quiet(key):
        return lambda answer: {it["host"] for it in answer[key]} == {QUIET_HOST}

    yield "Hosts", *cli("hosts --json"), rows(hosts)
    yield "Hosts", *ssh("hosts --json"), rows(hosts)
    yield "Hosts", *mcp("list_hosts"), lambda answer: len(answer["hosts"]) == hosts
    yield "The rack page's hosts", *web("hosts"), rows(hosts)
    yield "`/metrics`", "web", lambda: get("/metrics", metrics), holds(f'host="sw{hosts - 1}"')

    since, request = (
        moment(END_MS - 50 * ENTRY_MS),
        box.json("requests", "--all")[0]["request_id"],
    )
    yield "Audit, the latest", *cli("audit list --limit 100 --json"), rows(100)
    yield "Audit, the latest", *web("audit"), rows(100)
    yield "Audit of one request", *web(f"audit?request_id={request}"), holds("request.submitted")
    yield "Audit of a quiet host", *cli(f"audit list --host {QUIET_HOST}"), holds("request.done")
    yield "Audit of a quiet host", *web(f"audit?host={QUIET_HOST}"), holds("request.done")
    yield "Audit of an unknown actor", *web("audit?actor=nobody"), rows(0)
    yield "Audit of a rare event", *web("audit?event=agent.added"), rows(1)
    yield "Audit since a time", *web(f"audit?since={since}&actor=claude"), holds(since)
    yield "Audit with a rare text", *web("audit?text=USER.ADDED"), rows(2)
    yield "Requests, the latest", *mcp("get_command_history"), lambda answer: len(answer["requests"]) == 20
    yield "Requests of a quiet host", *mcp("get_command_history", host=QUIET_HOST), is_quiet("requests")
    yield "Events, the latest", *web("events"), holds("host.offline")
    yield "Events of a quiet host", *mcp("get_events", host=QUIET_HOST), is_quiet("events")
    yield "Audit export", *cli("audit export"), exported
    yield "Audit export", *web("audit/export"), exported
    yield "Audit export", *ssh("audit export"), exported
    yield "Audit verify", *cli("audit verify"), holds("The chain is whole")
    yield "Audit verify", *web("audit/verify"), lambda answer: answer.json["ok"]
    yield "`doctor`", *cli("doctor"), holds("entries is whole")

    segments = sorted(recording(megabytes).glob("*.zst"))
    _, offset, middle_ms = map(int, segments[len(segments) // 2].stem.split("_"))

    def played(answer):
        return answer.json["events"][0]["at_ms"] < middle_ms < answer.json["events"][-1]["at_ms"]

    yield "Playback, the latest", *web("recordings/sw0"), holds(PROMPT)
    yield "Playback from the middle", *web(f"recordings/sw0?since={moment(middle_ms)}"), played
    yield "`read_console`", *mcp("read_console", host="sw0"), lambda answer: PROMPT in answer["screen"]
    yield (
        "`read_console` from the middle",
        *mcp("read_console", host="sw0", cursor=offset),
        lambda it: it["more"],
    )
    yield "The log's last minutes", *cli(f"log sw0 --since {moment(END_MS - 300_000)}"), holds(PROMPT)
    yield "Search", *ssh("log sw0 --grep MALLOCFAIL"), holds(RARE_LINE)
    yield "The whole log", *cli("log sw0"), whole
    yield "The whole log", *web("recordings/sw0/text"), whole
    yield "The whole log, raw", *cli("log sw0 --raw"), whole
    yield "The whole log, raw", *ssh("log sw0 --raw"), whole
    yield "Asciicast", *web("recordings/sw0/asciicast"), whole

    def cabled(answer):
        return len(answer.json["links"]) == hosts * CABLES // 2

    yield "Collecting the inventory", *cli("inventory --json"), cabled
    yield "The stored inventory", *cli("inventory --stored --json"), cabled
    yield "The stored inventory", *web("inventory"), cabled
    yield "A stored configuration", *mcp("get_config", host="sw0"), lambda it: "switchport" in it["config"]
    yield "Reload", *cli("reload --json"), lambda answer: answer.json
    yield "Backup", *cli("backup -", b"a long passphrase\n"), lambda answer: answer.size > entries * 50


def peak_mib(pid):
    """The most memory that the process has held since the last call."""
    status = Path(f"/proc/{pid}/status").read_text()
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def measure(hosts, entries, megabytes):
    with aged_box(hosts, entries, megabytes) as box:
        for host in box.config["hosts"].values():
            host["profile"] = "cisco-ios"
        play_switches(listen_for_ssh(box).start())
        for what, way, do, check in work(box, hosts, entries, megabytes):
            peak_mib(box.daemon.pid)
            runs = take_turns({what: do}, 1, check, warm_up=0)[what]
            if runs[0] < 0.5:
                runs += take_turns({what: do}, scaled(4), check, warm_up=0)[what]
            yield what, way, statistics.median(runs), peak_mib(box.daemon.pid)


rows = [
    [what, way, duration(usual), duration(tenfold), f"{tenfold / usual:.1f}", f"{less:.0f}, {more:.0f} MiB"]
    for (what, way, usual, less), (_, _, tenfold, more) in zip(
        [*measure(*USUAL)], [*measure(*TENFOLD)], strict=True
    )
]
heading("Everything else")
table(["", "Through", "Usual", "Ten times", "Growth", "The daemon's peak memory"], rows)
