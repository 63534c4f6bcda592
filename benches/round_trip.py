"""The time from asking for a command to holding its output, on a device that answers at once or is paced.

Each contender has its own PTY with the same scripted device. MCP servers are called with bare JSON-RPC on a
connection that stays open. Portcullis runs with its defaults: the gate, the synced audit log and recording.
"""

import json
import statistics
import subprocess
import time
from unittest import mock

import netmiko

from harness import Box, Device
from kit import heading, peers, scaled, take_turns, time_table

COMMAND = "show version"
SHORT = "Test OS 1.0"
TWO_KB = "\n".join(
    f"Module {number:02} is present and passed its self test ".ljust(62, ".") for number in range(32)
)
WARM_UP = 2
USB_FRAME = 0.001


class Switch(Device):
    """With a `baud`, bytes come a USB frame at a time, and none before a wire would have carried it."""

    def __init__(self, box, output, baud=None):
        super().__init__({COMMAND: output})
        box._cleanup.callback(self.close)
        self.baud, self._character = baud or peers.BAUD, baud and 10 / baud

    def _write(self, fd, data):
        if not self._character:
            return super()._write(fd, data)
        began, sent = time.perf_counter(), 0
        while sent < len(data):
            left = began + len(data) * self._character - time.perf_counter()
            time.sleep(max(0, min(left, USB_FRAME)))
            due = int((time.perf_counter() - began) / self._character)
            super()._write(fd, data[sent:due])
            sent = due


def portcullis_over_https(box, agent):
    connection = box.connect(secure=True)

    def run():
        arguments = {"host": "sw1", "command": COMMAND, "reason": "benchmark"}
        message, headers = agent.envelope("tools/call", {"name": "execute_command", "arguments": arguments})
        connection.request("POST", "/mcp", json.dumps(message).encode(), headers)
        return json.load(connection.getresponse())["result"]["structuredContent"]["output"]

    return run


def tools_on_stdio(process):
    def rpc(method, **params):
        print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=process.stdin)
        process.stdin.flush()
        return json.loads(process.stdout.readline())["result"]

    rpc("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo={"name": "b", "version": "1"})
    print('{"jsonrpc": "2.0", "method": "notifications/initialized"}', file=process.stdin)
    return lambda tool, **arguments: rpc("tools/call", name=tool, arguments=arguments)["structuredContent"]


PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


def portcullis_through_bridge(box, agent):
    bridge = box.spawn(
        "bridge", box.https_url, "--ca", box.ca_file, env={"PORTCULLIS_TOKEN": agent.token}, **PIPES
    )
    call = tools_on_stdio(bridge)
    return lambda: call("execute_command", host="sw2", command=COMMAND, reason="benchmark")["output"]


def mended(output):
    """Both peers make two newlines of a CR LF that arrives in two reads."""
    return output.replace("\n\n", "\n")


def expty(box, device):
    call = tools_on_stdio(peers.run(box, "expty-mcp", stderr=subprocess.DEVNULL, **PIPES))
    call("serial", port=device.path, baudrate=device.baud)
    return lambda: mended(call("exec_expect", command=COMMAND, prompts=[device.prompt])["output"])


def netmiko_session(device, **options):
    # netmiko opens only ports that the system lists, and a PTY is not listed.
    with mock.patch("netmiko.base_connection.check_serial_port", lambda port: port):
        settings = {"port": device.path, "baudrate": device.baud}
        session = netmiko.ConnectHandler(device_type="cisco_ios_serial", serial_settings=settings)
    return lambda: mended(session.send_command(COMMAND, **options))


def measure(output, baud, rounds, everyone):
    with Box() as box:
        used = []

        def device():
            used.append(Switch(box, output, baud))
            return used[-1]

        for name in ["sw1", "sw2"] if everyone else ["sw1"]:
            line = device()
            box.attach(name, line, baud=line.baud)
        box.rule("allow", commands=[COMMAND])
        agent = box.start().agent()
        contenders = {"Portcullis": portcullis_over_https(box, agent)}
        if everyone:
            contenders["Portcullis through `bridge`"] = portcullis_through_bridge(box, agent)
        contenders["expty-mcp"] = expty(box, device())
        contenders["netmiko, tuned"] = netmiko_session(device(), expect_string="sw1#", cmd_verify=False)
        if everyone:
            contenders["netmiko"] = netmiko_session(device())
        times = take_turns(contenders, rounds, lambda text: output in text, WARM_UP)
        assert all(line.commands.count(COMMAND) == WARM_UP + rounds for line in used)
        return times


def at_once():
    heading("One allowed command")
    times = measure(SHORT, None, scaled(200), everyone=True)
    ours = [name for name in times if name.startswith("Portcullis")]
    fastest = min(times.keys() - ours, key=lambda name: statistics.median(times[name]))
    time_table(times, fastest, dict.fromkeys(ours, 0.5))


def paced(baud, rounds, goal):
    heading(f"2 KB of output at {baud} baud")
    printed = f"{COMMAND}\n{TWO_KB}\nsw1#".replace("\n", "\r\n")
    wire = {"the wire": [len(printed) * 10 / baud] * 2}
    time_table(wire | measure(TWO_KB, baud, scaled(rounds), everyone=False), "the wire", {"Portcullis": goal})


at_once()
paced(9600, rounds=5, goal=1.05)
paced(115200, rounds=30, goal=1.15)
