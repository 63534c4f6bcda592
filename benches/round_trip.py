"""The time from asking for one command to holding its output, on a device that answers at once.

Each contender has its own PTY with the same scripted device, and they take turns, so that a busy spell
on the machine falls on all alike. MCP servers are called with bare JSON-RPC on a connection that stays
open. Portcullis runs with its defaults: the gate, the durable audit log and recording are all on.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import netmiko

from harness import Box, Device

COMMAND = "show version"
OUTPUT = "Test OS 1.0"
WARM_UP = 5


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


def expty(stack, device):
    program = Path(sys.executable).with_name("expty-mcp")
    call = tools_on_stdio(
        stack.enter_context(subprocess.Popen([program], stderr=subprocess.DEVNULL, **PIPES))
    )
    call("serial", port=device.path, baudrate=115200)
    return lambda: call("exec_expect", command=COMMAND, prompts=[device.prompt])["output"]


def netmiko_session(device, **options):
    # netmiko opens only ports that the system lists, and a PTY is not listed.
    with mock.patch("netmiko.base_connection.check_serial_port", lambda port: port):
        settings = {"port": device.path, "baudrate": 115200}
        session = netmiko.ConnectHandler(device_type="cisco_ios_serial", serial_settings=settings)
    return lambda: session.send_command(COMMAND, **options)


def measure(contenders, rounds):
    """Milliseconds for each contender, from runs whose output was checked."""
    times = {name: [] for name in contenders}
    for _ in range(WARM_UP + rounds):
        for name, run in contenders.items():
            started = time.perf_counter()
            output = run()
            times[name].append((time.perf_counter() - started) * 1000)
            assert OUTPUT in output, f"{name} returned {output!r}"
    return {name: runs[WARM_UP:] for name, runs in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    rounds = parser.parse_args().rounds
    with Box() as box, contextlib.ExitStack() as stack:
        devices = [box.device("sw1"), box.device("sw2")]
        box.rule("allow", commands=[COMMAND])
        agent = box.start().agent()

        def device():
            return stack.enter_context(contextlib.closing(Device()))

        ours = {
            "Portcullis over HTTPS": portcullis_over_https(box, agent),
            "Portcullis through bridge": portcullis_through_bridge(box, agent),
        }
        peers = {
            "expty-mcp": expty(stack, device()),
            "netmiko": netmiko_session(device()),
            "netmiko, tuned": netmiko_session(device(), expect_string="sw1#", cmd_verify=False),
        }
        times = measure(ours | peers, rounds)
        assert all(device.commands.count(COMMAND) == WARM_UP + rounds for device in devices)

    fastest_peer = min(statistics.median(times[name]) for name in peers)
    print(f"{f'{rounds} rounds':28}{'median ms':>10}{'p95 ms':>10}{'of fastest peer':>18}")
    for name, runs in times.items():
        median, p95 = statistics.median(runs), statistics.quantiles(runs, n=20)[-1]
        print(f"{name:28}{median:10.2f}{p95:10.2f}{median / fastest_peer:18.2f}")


if __name__ == "__main__":
    main()
