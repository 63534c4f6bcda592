"""The peers' servers, on loopback, and the lines that they and the box serve. All end with the box."""

import getpass
import os
import socket
import subprocess
import tty
from pathlib import Path

from harness import eventually
from harness.people import Stream, new_key

BAUD = 115200
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
AT_A_TERMINAL = ["-tt", "-oLogLevel=error"]


def run(box, *command, **options):
    process = box._cleanup.enter_context(subprocess.Popen(list(map(str, command)), **options))
    box._cleanup.callback(process.kill)
    return process


def open_line(box):
    """A raw PTY: the device's descriptor, and the path for a server to open."""
    device, line = os.openpty()
    tty.setraw(line)
    box._cleanup.callback(os.close, device)
    box._cleanup.callback(os.close, line)
    return device, os.ttyname(line)


def add_hosts(box, paths):
    """Returns their names."""
    hosts = {f"sw{number}": {"serial": path, "baud": BAUD} for number, path in enumerate(paths)}
    box.config["hosts"] |= hosts
    return list(hosts)


def connect(box, port):
    """A TCP connection, once something listens."""

    def attempt():
        try:
            return socket.create_connection(("127.0.0.1", port))
        except ConnectionRefusedError:
            return None

    connection = box._cleanup.enter_context(eventually(attempt, f"port {port} to open"))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def picocom(path):
    return ["picocom", "--quiet", "--baud", str(BAUD), path]


class Sshd:
    """OpenSSH's server, which lets the current account in with the user's key."""

    def __init__(self, box, user):
        self._user, self._port = user, box.free_port()
        key, config = box.dir / f"sshd-{self._port}.key", box.dir / f"sshd-{self._port}.config"
        new_key(key)
        config.write_text(
            f"ListenAddress 127.0.0.1:{self._port}\nHostKey {key}\nAuthorizedKeysFile {user.public_key}\n"
            "PidFile none\nStrictModes no\nPasswordAuthentication no\n"
        )
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        server = Stream(box, ["/usr/sbin/sshd", "-D", "-e", "-f", config])
        server.wait_for(b"Server listening")
        self.pid = server.process.pid

    def command(self, *program):
        """OpenSSH's client, running that program with no shell left in between."""
        options = [*AT_A_TERMINAL, "-p", str(self._port), "-l", getpass.getuser()]
        return self._user.command("exec", *program, options=options)


def ser2net(box, paths, options):
    """Returns its process, and a plain TCP connection to each line."""
    ports = [box.free_port() for _ in paths]
    settings = "".join(f"    {name}: {value}\n" for name, value in ({"mdns": "false"} | options).items())
    config = box.dir / f"ser2net-{ports[0]}.yaml"
    config.write_text(
        "".join(
            f"connection: &port{port}\n  accepter: tcp(nodelay),127.0.0.1,{port}\n"
            f"  connector: serialdev,{path},{BAUD}n81,local\n  options:\n{settings}"
            for port, path in zip(ports, paths, strict=True)
        )
    )
    return run(box, "ser2net", "-n", "-u", "-c", config, **QUIET), [connect(box, port) for port in ports]


def conserver(box, paths):
    """Returns its process, and the file in which it records each line."""
    logs = [box.dir / f"conserver-{Path(path).name}.log" for path in paths]
    config = box.dir / "conserver.cf"
    config.write_text(
        "access * { trusted 127.0.0.1; }\n"
        + "".join(
            f"console {log.stem} {{ master 127.0.0.1; type device; device {path}; baud {BAUD}; parity none;"
            f" logfile {log}; }}\n"
            for log, path in zip(logs, paths, strict=True)
        )
    )
    listen = ["-M", "127.0.0.1", "-p", box.free_port()]
    process = run(box, "conserver", "-C", config, *listen, start_new_session=True, **QUIET)
    # Its children outlive it unless it is asked to stop.
    box._cleanup.callback(process.wait)
    box._cleanup.callback(process.terminate)
    eventually(lambda: all(log.exists() for log in logs), "conserver to open its lines")
    return process, logs


def ttyd(box, path):
    """Returns its port, on which it speaks TLS, and its certificate."""
    port, certificate, key = box.free_port(), box.dir / "ttyd.pem", box.dir / "ttyd.key"
    request = "req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=ttyd".split()
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(
        ["openssl", *request, *names, "-out", certificate, "-keyout", key], check=True, capture_output=True
    )
    listen = [
        "--interface",
        "127.0.0.1",
        "--port",
        port,
        "--ssl",
        "--ssl-cert",
        certificate,
        "--ssl-key",
        key,
    ]
    run(box, "ttyd", *listen, "--writable", "--ping-interval", 3600, "--debug", 0, *picocom(path))
    connect(box, port).close()
    return port, certificate
