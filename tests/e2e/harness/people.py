"""Users of a box, who come in with OpenSSH's own client."""

import base64
import os
import socket
import socketserver
import struct
import subprocess
import threading
from hashlib import sha256

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from .waiting import PATIENCE, eventually


def listen_for_ssh(box):
    box.ssh_port = box.free_port()
    box.config["listen"]["ssh"] = f"127.0.0.1:{box.ssh_port}"
    return box


def dial(box, source="127.0.0.1"):
    """A bare connection to the SSH port, from one of loopback's addresses."""
    connection = socket.create_connection(("127.0.0.1", box.ssh_port), PATIENCE, (source, 0))
    return box._cleanup.enter_context(connection)


def new_key(path, *kind):
    """Returns the path of the public half."""
    subprocess.run(
        ["ssh-keygen", "-q", "-N", "", "-C", path.name, "-f", path, *(kind or ["-ted25519"])], check=True
    )
    return path.with_name(f"{path.name}.pub")


class Stream:
    """A running program. `output` holds all that it has printed, on either stream."""

    def __init__(self, box, command):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process = box._cleanup.enter_context(subprocess.Popen(command, bufsize=0, **pipes))
        self.output = bytearray()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        box._cleanup.callback(self._reader.join, PATIENCE)
        box._cleanup.callback(self.process.kill)

    def _read(self):
        while data := os.read(self.process.stdout.fileno(), 1 << 16):
            self.output += data

    def type(self, data):
        self.process.stdin.write(data)

    def wait_for(self, data):
        try:
            eventually(lambda: data in self.output, repr(data))
        except AssertionError as error:
            raise AssertionError(f"{error} in {bytes(self.output[-2000:])!r}") from None
        return self

    def status(self):
        status = self.process.wait(PATIENCE)
        self._reader.join(PATIENCE)
        return status


class User:
    """Has a key of their own and an ssh_config in which the box is `box`. With a `role`, they are added."""

    def __init__(self, box, name, role=None, *options, password=None, kind=()):
        self.box, self.name = box, name
        self.key = box.dir / f"{name}-key"
        self.public_key = new_key(self.key, *kind)
        self.config = box.dir / f"{name}-ssh_config"
        self.config.write_text(
            f"Host box\n HostName 127.0.0.1\n Port {box.ssh_port}\n User {name}\n"
            f"Host *\n IdentityFile {self.key}\n IdentitiesOnly yes\n IdentityAgent none\n BatchMode yes\n"
            f" UserKnownHostsFile {box.dir}/known_hosts\n StrictHostKeyChecking accept-new\n"
        )
        if role:
            options += ("--password-stdin",) if password else ()
            box.cli(
                "user", "add", name, "--role", role, "--ssh-key", self.public_key, *options, input=password
            )

    def command(self, *words, host=None, options=()):
        login = ["-l", f"{self.name}:{host}"] if host else []
        return ["ssh", "-F", self.config, *login, *options, "box", "--", *map(str, words)]

    def ssh(self, *words, status=0, input="", **how):
        """Runs a command on the box and checks its exit status, unless `status` is None."""
        done = subprocess.run(
            self.command(*words, **how), input=input, errors="replace", capture_output=True, timeout=PATIENCE
        )
        assert status in (None, done.returncode), f"{words} gave {done.returncode}: {done.stderr}"
        return done

    def stream(self, *words, **how):
        return Stream(self.box, self.command(*words, **how))

    def forward(self, target):
        """Runs `ssh -L`. Returns the local port, and the client."""
        port = self.box.free_port()
        options = [
            "-N",
            "-L",
            f"127.0.0.1:{port}:{target}",
            "-oPermitLocalCommand=yes",
            "-oLocalCommand=echo ready",
        ]
        return port, self.stream(options=options).wait_for(b"ready")


def _strings(*values):
    return b"".join(struct.pack(">I", len(value)) + value for value in values)


class SoftSecurityKey:
    """Stands in for FIDO hardware: an ssh-agent with one sk-ssh-ed25519 key, as in OpenSSH's PROTOCOL.u2f."""

    KIND, APPLICATION = b"sk-ssh-ed25519@openssh.com", b"ssh:"

    def __init__(self, box):
        self._key, self.signatures = Ed25519PrivateKey.generate(), 0
        self._blob = _strings(self.KIND, self._key.public_key().public_bytes_raw(), self.APPLICATION)
        self.public_key, self.socket = box.dir / "token.pub", box.dir / "token.sock"
        self.public_key.write_bytes(self.KIND + b" " + base64.b64encode(self._blob))
        server = socketserver.ThreadingUnixStreamServer(str(self.socket), self._converse)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        box._cleanup.enter_context(server)
        box._cleanup.callback(server.shutdown)

    def _converse(self, client, *_):
        while length := client.recv(4, socket.MSG_WAITALL):
            request = client.recv(int.from_bytes(length, "big"), socket.MSG_WAITALL)
            client.sendall(_strings(self._answer(request)))

    def _answer(self, request):
        list_keys, sign, failure = 11, 13, b"\x05"
        if request[0] == list_keys:
            return b"\x0c\0\0\0\x01" + _strings(self._blob, b"token")
        if request[0] != sign:
            return failure
        self.signatures += 1
        message, touched = request[1 + 4 + len(self._blob) + 4 : -4], struct.pack(">BI", 1, self.signatures)
        signature = self._key.sign(sha256(self.APPLICATION).digest() + touched + sha256(message).digest())
        return b"\x0e" + _strings(_strings(self.KIND, signature) + touched)
