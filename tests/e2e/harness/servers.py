"""Devices on the network: real servers on loopback, run from a folder of their own and never as root.

Their accounts exist only in that folder, through nss_wrapper.
"""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

import paramiko

from .people import new_key
from .waiting import eventually

PASSWORDS = {"ops": "ops-s3cret", "readonly": "ro-s3cret"}
UID, GID = (65534, 65534) if os.geteuid() == 0 else (os.geteuid(), os.getegid())


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def hashed(password):
    return output_of("openssl", "passwd", "-6", password)


def fingerprint(public_key):
    return output_of("ssh-keygen", "-lf", public_key).split()[1]


class Server:
    """`ops` has bash and `readonly` has a restricted bash. Both trust the keys in `authorized_keys`."""

    def __init__(self, box):
        self.box, self.port, self.processes = box, box.free_port(), []
        self.address = f"127.0.0.1:{self.port}"
        self.dir = Path(tempfile.mkdtemp(prefix="portcullis-peer-"))
        box._cleanup.callback(shutil.rmtree, self.dir)
        box._cleanup.callback(self.stop)
        self.authorized_keys, self._log = self.dir / ".ssh/authorized_keys", self.dir / "log"
        self.authorized_keys.parent.mkdir(0o700)
        self.authorized_keys.touch(0o600)
        accounts = [
            f"{user}:{hashed(PASSWORDS[user])}:{UID}:{GID}::{self.dir}:{shell}\n"
            for user, shell in [("ops", "/bin/bash"), ("readonly", "/bin/rbash")]
        ]
        (self.dir / "passwd").write_text("".join(accounts))
        (self.dir / "group").write_text(f"staff:x:{GID}:\n")
        (self.dir / ".profile").write_text("unset HISTFILE; PS1=\"$LOGNAME\"'@peer:\\w$ '\n")

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def _spawn(self, *command, **options):
        for path in [self.dir, *self.dir.rglob("*")]:
            os.chown(path, UID, GID)
        wrapped = {"LD_PRELOAD": "libnss_wrapper.so", "PATH": os.environ["PATH"]}
        wrapped |= {f"NSS_WRAPPER_{name.upper()}": str(self.dir / name) for name in ("passwd", "group")}
        unprivileged = {"user": UID, "group": GID, "extra_groups": []} if os.geteuid() == 0 else {}
        with self._log.open("ab") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, **unprivileged, **options}
            self.processes.append(subprocess.Popen(command, env=wrapped, cwd=self.dir, **options))

    def _serve(self, *command):
        self._spawn(*command)

        def listening():
            assert self.processes[-1].poll() is None, self.log
            return output_of("ss", "-Hltn", f"src {self.address}")

        eventually(listening, f"{command[0]} to listen")
        return self

    def stop(self):
        """As a power cut: the server and all its sessions end at once."""

        def family(pid):
            with contextlib.suppress(OSError):
                for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
                    yield from family(int(child))
            yield pid

        while self.processes:
            process = self.processes.pop()
            for pid in reversed([*family(process.pid)]) if process.poll() is None else []:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            process.wait()

    def connections(self):
        return len(output_of("ss", "-Htn", "state", "established", f"dst {self.address}").splitlines())


class Sshd(Server):
    def __init__(self, box, *settings, key_types=("ed25519",)):
        super().__init__(box)
        self.settings, self.key_types = settings, key_types
        self.new_keys()

    def new_keys(self):
        self.fingerprints = {}
        for kind in self.key_types:
            (self.dir / kind).unlink(missing_ok=True)
            bits = ["-b2048"] if kind == "rsa" else []
            self.fingerprints[kind] = fingerprint(new_key(self.dir / kind, f"-t{kind}", *bits))
        self.host_key = self.fingerprints[self.key_types[0]]

    def start(self):
        settings = [f"ListenAddress {self.address}", "PidFile none", "StrictModes no", "LogLevel VERBOSE"]
        settings += [*(f"HostKey {self.dir / kind}" for kind in self.key_types), *self.settings]
        (self.dir / "config").write_text("\n".join(settings) + "\n")
        return self._serve("/usr/sbin/sshd", "-D", "-e", "-f", self.dir / "config")


class Dropbear(Server):
    def start(self):
        made = output_of("dropbearkey", "-t", "ed25519", "-f", self.dir / "key")
        self.host_key = next(word for word in made.split() if word.startswith("SHA256:"))
        files = ["-r", self.dir / "key", "-P", self.dir / "pid"]
        return self._serve("/usr/sbin/dropbear", "-F", "-E", "-m", "-p", self.address, *files)


class Listener(Server):
    """Hands each connection to `converse`, on a thread of its own."""

    def start(self):
        self._listener = socket.create_server(("127.0.0.1", self.port))
        threading.Thread(target=self._accept, daemon=True).start()
        self.box._cleanup.enter_context(self._listener)
        self.box._cleanup.callback(self._listener.shutdown, socket.SHUT_RDWR)
        return self

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self.converse, args=[self._listener.accept()[0]], daemon=True).start()


class Telnetd(Listener):
    """inetutils' server, started as inetd would. A script stands in for login(1), which needs root."""

    LOGIN = """#!/bin/bash
        until read -rp 'peer login: ' LOGNAME && read -rsp 'Password: ' word || exit; echo
            echo "try $LOGNAME" >>{dir}/tries
            [[ $LOGNAME:$word == @({accounts}) ]]; do echo 'Login incorrect'; done
        export LOGNAME HOME={dir}; exec bash -l
    """

    def start(self):
        accounts = "|".join(map(":".join, PASSWORDS.items()))
        (self.dir / "login").write_text(self.LOGIN.format(dir=self.dir, accounts=accounts))
        (self.dir / "login").chmod(0o755)
        (self.dir / "tries").touch()
        return super().start()

    def converse(self, connection):
        with connection:
            self._spawn(
                "/usr/sbin/telnetd", "-h", "-E", self.dir / "login", stdin=connection, stdout=connection
            )


class Ser2net(Server):
    def start(self, line, accepter="telnet(rfc2217)"):
        os.chown(line.path, UID, GID)
        (self.dir / "config.yaml").write_text(
            f"connection: &port\n  accepter: {accepter},tcp,127.0.0.1,{self.port}\n"
            f"  connector: serialdev,{line.path},2400n81,local\n  options:\n    mdns: false\n"
        )
        return self._serve("/usr/sbin/ser2net", "-d", "-u", "-c", self.dir / "config.yaml")


class Gear(Listener, paramiko.ServerInterface):
    """A switch's SSH server at its most awkward, in front of a scripted `Device`.

    It takes only keyboard-interactive, with empty rounds around the one that asks. `upsets` lists the
    requests that such gear cannot bear.
    """

    def start(self, device):
        self.device, self.upsets, self.answers = device, [], []
        self.key = paramiko.ECDSAKey.generate()
        self.host_key = self.key.fingerprint
        return super().start()

    def converse(self, connection):
        with paramiko.Transport(connection) as transport, contextlib.suppress(OSError, EOFError):
            transport.add_server_key(self.key)
            transport.start_server(server=self)
            if channel := transport.accept():
                self.device.say = lambda text: channel.sendall(
                    text.replace("\n", "\r\n") if isinstance(text, str) else text
                )
                self.device.prompt = "sw1>"
                self.device.say("sw1>")
                while data := channel.recv(4096):
                    self.device._heard(data)

    def get_allowed_auths(self, _user):
        return "keyboard-interactive"

    def check_auth_interactive(self, *_):
        self._rounds = [[("Password: ", False)], []]
        return paramiko.InteractiveQuery()

    def check_auth_interactive_response(self, answers):
        self.answers += answers
        if self._rounds:
            return paramiko.InteractiveQuery("", "", *self._rounds.pop(0))
        return paramiko.AUTH_SUCCESSFUL if self.answers[-1] == PASSWORDS["ops"] else paramiko.AUTH_FAILED

    def check_channel_request(self, _kind, number):
        self.upsets += ["second channel"] * bool(number)
        return paramiko.OPEN_SUCCEEDED

    def check_channel_pty_request(self, *_):
        return True

    check_channel_shell_request = check_channel_pty_request

    def check_channel_exec_request(self, _channel, *request):
        self.upsets.append(request)
        return False

    check_channel_env_request = check_channel_exec_request
