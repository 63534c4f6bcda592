"""Recordings of real devices from the Oxidized project, replayed on a PTY with `profile = "auto"`."""

import os
import queue
import random
import re
import threading
import time
from pathlib import Path

import pytest
import yaml

from harness import ROOT
from harness.devices import Line

FOLDER = Path(os.environ.get("PORTCULLIS_RECORDINGS") or ROOT.parent / "shared/recordings")
RECORDINGS = sorted(FOLDER.glob("*.yaml"))
LOG = "*Mar  1 00:04:53.009: %LINK-3-UPDOWN: Interface GigabitEthernet0/1, changed state to down"
# These were taken over exec channels, and hold no prompt and no echo.
PROMPTS = {"junos": "\r\nops@srx300> ", "routeros": "\r\n[ops@L009] > "}
ESCAPES = dict(zip('rntbae"\\', '\r\n\t\b\a\x1b"\\', strict=True))

pytestmark = pytest.mark.skipif(not RECORDINGS, reason=f"no recordings in {FOLDER}")


def unescape(value):
    text = re.sub(
        r'\\(x\w\w|[rntbae"\\])', lambda m: ESCAPES.get(m[1]) or chr(int(m[1][1:], 16)), value or ""
    )
    return re.sub(r"\r?\n", "\r\n", text)


def load(path):
    """Gives the banner, and each command with its pages. A page holds no echo."""
    recording = yaml.safe_load(path.read_text())
    prompt = PROMPTS.get(path.name.split("#")[0], "")
    commands = recording["commands"]
    takes = []
    for entry in commands if isinstance(commands, list) else [commands]:
        for key, value in entry.items():
            text = unescape(value) + prompt
            if key == " ":
                takes[-1][1].append(text)
            elif key.strip() not in ("exit", "quit", "logout", "\x15"):
                echoed = not prompt and text.startswith(key[:3])
                takes.append((key.strip(), ["\r\n" + (text.partition("\n")[2] if echoed else text)]))
    return unescape(recording["init_prompt"]) + prompt, takes


def shown(pages):
    """What a terminal shows above the last line, less the device's own log lines."""
    text = "".join(re.sub(r"\r\n\d{4}/\d\d/\d\d [^\r]*\r\n?", "", page) for page in pages)
    lines = []
    for raw in text.split("\n")[:-1]:
        line, column = "", 0
        for char in raw:
            if char in "\r\b\t":
                column = {"\r": 0, "\b": max(column - 1, 0), "\t": column // 8 * 8 + 8}[char]
            elif char >= " ":
                line = line[:column].ljust(column) + char + line[column + 1 :]
                column += 1
        lines.append(line.rstrip())
    return "\n".join(lines).strip("\n")


class Replay(Line):
    """Plays `pages` for the next line that is entered, in random pieces and with log lines among them."""

    def __init__(self, banner, echoes, baud):
        super().__init__()
        self.pages, self.entered = [], []
        self._prompt, self._echoes, self._baud = banner.rpartition("\n")[2], echoes, baud
        self._typed, self._paging = "", False
        self._random, self._pieces = random.Random(banner), queue.SimpleQueue()
        self._sender = threading.Thread(target=self._send, daemon=True)
        self._sender.start()
        self._whenever_readable(self.master, self._take)

    def close(self):
        self._pieces.put(None)
        self._sender.join()
        super().close()

    def _send(self):
        while (data := self._pieces.get()) is not None:
            while data:
                size = self._random.randint(1, 16 if self._baud else 300)
                time.sleep(size * 10 / self._baud if self._baud else self._random.random() / 2000)
                self.say(data[:size])
                data = data[size:]

    def _turn_page(self):
        *lines, self._prompt = self.pages.pop(0).split("\n")
        log = f"\r\n{LOG}\r\n"
        quiet = ("\0\r", "2026/")
        noisy = [
            line + "\n" + log * (self._random.random() < 0.03 and not any(mark in line for mark in quiet))
            for line in lines
        ]
        self._pieces.put(("".join(noisy) + self._prompt).encode())
        self._paging = bool(self.pages)

    def _heard(self, data):
        for key in data.decode():
            if self._paging:
                self.entered += [key] * (key != " ")
                self._turn_page()
            elif (
                key == "\r"
                and self._typed != "echo $?"
                and self.pages
                and self._typed + self._prompt[-2:] != "# "
            ):
                self.entered.append(self._typed)
                self._typed = ""
                self._turn_page()
            elif key in "\r\x03" or key == "\x15" and self._prompt.endswith("\a"):
                self._typed, self._prompt = "", re.sub(r"(?<=> ).*\a", "", self._prompt)
                self._pieces.put(f"\r\n{self._prompt}".encode())
            elif key >= " ":
                self._typed += key
                self._pieces.put(key.encode() * (self._echoes and not self._prompt.endswith(": ")))


def replay(box, path, baud=None, most_bytes=None):
    banner, takes = load(path)
    device = Replay(banner, echoes=path.name.split("#")[0] not in PROMPTS, baud=baud)
    box.attach("dut", device, baud=9600, mask_secrets=False)
    box.rule(max_risk="high")
    agent = box.start().agent()
    asked = False
    for command, pages in takes:
        if most_bytes and sum(map(len, pages)) > most_bytes:
            continue
        device.pages, device.entered = list(pages), []
        if asked:
            keys = [command, "Enter"] if command else ["Enter"]
            result = agent.finish(agent.send_keys(host="dut", keys=keys, reason="test"))
        else:
            result = agent.run("dut", command)
        asked = pages[0].endswith(": ")
        assert (result["status"], device.entered) == ("needs_input" if asked else "done", [command]), result
        output = result["output"]
        while "next_offset" in result:
            result = agent.get_request(request_id=result["request_id"], offset=result["next_offset"])
            output += result["output"]
        assert asked or output == shown(pages), command


def model(path):
    return "-".join(path.name.split("#")[:2])


@pytest.mark.parametrize("path", RECORDINGS, ids=model)
def test_every_command_comes_back_exact(box, path):
    replay(box, path)


@pytest.mark.parametrize("name", ["fortigate#FortiGate-91G", "h3c", "tnsr"])
def test_commands_come_back_exact_at_9600_baud(box, name):
    replay(box, next(FOLDER.glob(f"{name}*.yaml")), baud=9600, most_bytes=1500)
