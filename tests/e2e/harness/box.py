"""One Portcullis box: its config, its state, its daemon and its command line."""

import contextlib
import http.client
import json
import os
import shutil
import signal
import socket
import ssl
import subprocess
import tempfile
from pathlib import Path

import tomli_w

from .agent import Agent
from .devices import Device, Program
from .waiting import PATIENCE, eventually

ROOT = Path(__file__).resolve().parents[3]
BINARY = os.environ.get("PORTCULLIS_BIN") or str(ROOT / "target/debug/portcullis")


class Box:
    """`config` is the TOML file as a dict. It is written out by `start`, `reload` and `write_config`."""

    def __init__(self):
        self._cleanup = contextlib.ExitStack()
        # Not pytest's tmp_path: the path of a Unix socket must fit in 108 bytes.
        self.dir = Path(tempfile.mkdtemp(prefix="portcullis-"))
        self._cleanup.callback(shutil.rmtree, self.dir)
        self.state_dir = self.dir / "state"
        self.config_file = self.dir / "portcullis.toml"
        self.ca_file = self.state_dir / "tls/ca.pem"
        self._log_file = self.dir / "daemon.log"
        self._log_file.touch()
        self.http_port, self.https_port = self.free_port(), self.free_port()
        self.url = f"http://127.0.0.1:{self.http_port}"
        self.https_url = f"https://127.0.0.1:{self.https_port}"
        self.config = {
            "state_dir": str(self.state_dir),
            "listen": {"http": f"127.0.0.1:{self.http_port}", "https": f"127.0.0.1:{self.https_port}"},
            "hosts": {},
        }
        inherited = ("PORTCULLIS_", "JOURNAL_STREAM", "NOTIFY_SOCKET")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(inherited)}
        self.env["PORTCULLIS_CONFIG"] = str(self.config_file)
        self.daemon = None
        self.write_config()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def free_port(self):
        """Stays bound here without listening, so nothing else takes it, even across a restart."""
        holder = self._cleanup.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]

    # The config

    def attach(self, name, line, **settings):
        """Adds a serial host on `line`, and returns the line."""
        self._cleanup.callback(line.close)
        self.config["hosts"][name] = {"serial": line.path, "baud": 115200, **settings}
        return line

    def device(self, name="sw1", replies=None, **settings):
        """Adds a host with a scripted `Device`."""
        return self.attach(name, Device(replies, prompt=f"{name}#"), **settings)

    def shell(self, name="sh1", **settings):
        """Adds a host with BusyBox's shell, working in `box.dir`."""
        shell = Program("busybox", "sh", "-i", cwd=self.dir, env={"PS1": f"root@{name}:~# "})
        return self.attach(name, shell, **settings)

    def rule(self, then="allow", **match):
        self.config.setdefault("rules", []).append({"agents": ["*"], "hosts": ["*"], **match, "then": then})

    def write_config(self):
        self.config_file.write_text(tomli_w.dumps(self.config))

    # The daemon

    def start(self, env=None):
        """Returns the box once it serves, and has tried to open its consoles."""
        self.write_config()
        with self._log_file.open("ab") as log:
            self.daemon = self.spawn("serve", stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=env)
        eventually(self._serving, "the daemon to serve")
        return self

    def _serving(self):
        assert self.daemon.poll() is None, f"the daemon ended:\n{self.log}"
        with contextlib.suppress(ConnectionError):
            return self.http("GET", "/healthz")

    def stop(self):
        self.daemon.terminate()
        assert self.daemon.wait(PATIENCE) == 0

    def kill(self):
        self.daemon.kill()
        self.daemon.wait(PATIENCE)

    def restart(self):
        self.stop()
        self.start()

    def reload(self, text=None):
        """Writes `config`, or else `text`, and sends SIGHUP. Returns what the daemon logged about it."""
        self.write_config() if text is None else self.config_file.write_text(text)
        before = len(self.log)
        self.daemon.send_signal(signal.SIGHUP)
        eventually(lambda: "reload" in self.log[before:], "the reload")
        # This goes through the gate, so it is answered only once the gate has taken up the config.
        self.http("GET", "/healthz")
        return self.log[before:]

    @property
    def log(self):
        return self._log_file.read_text(errors="replace")

    # The ways in

    def spawn(self, *arguments, env=None, **options):
        """Starts a command, and ends it with the test at the latest."""
        process = subprocess.Popen([BINARY, *map(str, arguments)], env=self.env | (env or {}), **options)
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)
        return process

    def cli(self, *arguments, status=0, input="", text=True, env=None):
        """Runs a command and checks its exit status, unless `status` is None."""
        done = subprocess.run(
            [BINARY, *map(str, arguments)],
            env=self.env | (env or {}),
            input=input if text or input else b"",
            text=text,
            capture_output=True,
            timeout=PATIENCE,
        )
        assert status in (None, done.returncode), f"{arguments} gave {done.returncode}: {done.stderr}"
        return done

    def json(self, *arguments):
        return json.loads(self.cli(*arguments, "--json").stdout)

    def agent(self, name="claude", *arguments):
        """Runs `agent add`, and returns a client that holds the token."""
        return Agent(self, **self.json("agent", "add", name, *arguments))

    def tls(self):
        """Trusts only the box's CA, as strictly as Python 3.13 does by default."""
        context = ssl.create_default_context(cafile=self.ca_file)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    def connect(self, secure=False):
        if secure:
            return http.client.HTTPSConnection(
                "127.0.0.1", self.https_port, timeout=PATIENCE, context=self.tls()
            )
        return http.client.HTTPConnection("127.0.0.1", self.http_port, timeout=PATIENCE)

    def http(self, method, path, body=None, headers=None, secure=False):
        """One request. The response has `status`, `headers` and `text`."""
        with contextlib.closing(self.connect(secure)) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            response.text = response.read().decode()
            return response
