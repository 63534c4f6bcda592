"""Devices and clients that misbehave."""

import contextlib
import json
import signal
import socket
import struct
import subprocess

import paramiko
import websocket

from .devices import Device
from .waiting import PATIENCE, eventually


def deaf(device):
    """While this is entered the device reads nothing, so the line fills up as under stuck flow control."""
    return device._lock


class Replugged:
    """A host whose path is a link, as udev makes, to a new PTY each time that it is plugged in."""

    def __init__(self, box, name):
        self.name, self.path, self.device = name, str(box.dir / f"{name}-link"), None
        self._link = box.dir / f"{name}-link"
        box.attach(name, self)
        self._plug()

    def _plug(self):
        self.device = Device(prompt=f"{self.name}#")
        self._link.symlink_to(self.device.path)

    def close(self):
        self._link.unlink()
        self.device.close()

    def replug(self, vitals):
        online = f'console_online{{host="{self.name}"}}'
        self.close()
        eventually(lambda: not vitals.metric(online), "the console to go offline")
        self._plug()
        eventually(lambda: vitals.metric(online), "the console to come back")


def say_and_wait(vitals, host, line, data):
    """Returns once the daemon has read it all."""
    printed = f'console_output_bytes_total{{host="{host}"}}'
    before = vitals.metric(printed)
    line.say(data)
    eventually(lambda: vitals.metric(printed) >= before + len(data), "the daemon to read it")


def open_websocket(box, script, path):
    url = f"{box.url.replace('http', 'ws')}/api/{path}"
    return websocket.create_connection(url, PATIENCE, header=script.headers, suppress_origin=True)


class Crowd(contextlib.ExitStack):
    """Clients that stop half way. When it is closed they vanish, with a reset and no goodbye."""

    def __init__(self, box):
        super().__init__()
        self.box = box

    def _keep(self, connection):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        return self.enter_context(connection)

    def dial(self, port, sent=b"", secure=False):
        connection = socket.socket()
        connection.settimeout(PATIENCE)
        # Otherwise loopback's buffers take megabytes on behalf of a client that does not read.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.connect(("127.0.0.1", port))
        if secure:
            connection = self.box.tls().wrap_socket(connection, server_hostname="127.0.0.1")
        self._keep(connection).sendall(sent)
        return connection

    def http(self, method, path, headers, body=b"", missing=0, secure=False):
        """Sends a request, less its last `missing` bytes, and reads nothing."""
        fields = {"Host": "127.0.0.1", "Content-Length": len(body), **headers}
        head = f"{method} {path} HTTP/1.1\r\n" + "".join(f"{k}: {v}\r\n" for k, v in fields.items()) + "\r\n"
        request = head.encode() + body
        port = self.box.https_port if secure else self.box.http_port
        return self.dial(port, request[: len(request) - missing], secure)

    def call(self, agent, tool, missing=0, **arguments):
        message, headers = agent.envelope("tools/call", {"name": tool, "arguments": arguments})
        return self.http("POST", "/mcp", headers, json.dumps(message).encode(), missing)

    def strangers(self):
        """One at each stage before signing in, on each listener that is open to the network."""
        box = self.box
        self.dial(box.https_port)
        self.dial(box.https_port, b"\x16\x03\x01\x02\x00\x01")
        self.dial(box.https_port, b"GET / HTTP/1.1\r\nHo", secure=True)
        self.http("POST", "/api/session", {}, b" " * 1000, missing=1, secure=True)
        self.dial(box.ssh_port)
        self.dial(box.ssh_port, b"SSH-2.0-stalled\r\n")

    def on_the_control_socket(self, sent=b""):
        connection = self.enter_context(socket.socket(socket.AF_UNIX))
        connection.connect(str(self.box.state_dir / "control.sock"))
        connection.sendall(sent)

    def on_the_web(self, agent, script, host):
        """An agent and a person who ask for things over HTTP, and never take the answers."""
        self.call(agent, "list_hosts", missing=1)
        self.call(agent, "read_console", host=host, expect="never printed", wait_ms=50_000)
        self.http("GET", f"/api/recordings/{host}/text", script.headers, secure=True)
        for path in (f"hosts/{host}/console?mode=watch", "live"):
            self._keep(open_websocket(self.box, script, path).sock)

    def over_ssh(self, user, *commands):
        """Starts each command on a channel of one connection, and reads none. Returns the connection."""
        transport = paramiko.Transport(self.dial(self.box.ssh_port), default_window_size=1 << 15)
        self.callback(transport.close)
        transport.connect(username=user.name, pkey=paramiko.Ed25519Key(filename=user.key))
        for command in commands:
            channel = transport.open_session()
            channel.exec_command(command)
            # Paramiko closes a channel that nothing refers to.
            self.callback(lambda kept=channel: None)
        return transport

    def at_a_terminal(self, host):
        """`portcullis console`, suspended once it has attached."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = self.enter_context(self.box.spawn("console", host, "--watch", **pipes))
        self.callback(process.kill)
        assert process.stderr.read(1)
        process.send_signal(signal.SIGSTOP)
