"""What outlives the daemon: the far side of its relay lines, and the descriptors that systemd keeps."""

import contextlib
import os
import socket
import socketserver
import subprocess
import sys
import threading
import time
from collections import defaultdict

from .box import BINARY

EXEC_WITH_DESCRIPTORS = """
import fcntl, os, sys
high = [fcntl.fcntl(int(fd), fcntl.F_DUPFD_CLOEXEC, 500) for fd in sys.argv[1].split()]
for fd in sys.argv[1].split():
    os.close(int(fd))
for number, fd in enumerate(high, 3):
    os.dup2(fd, number)
os.environ |= {"LISTEN_PID": str(os.getpid()), "LISTEN_FDS": str(len(high))}
os.execv(sys.argv[2], sys.argv[2:])
"""


class Bench:
    """A line is held while its connection is open. Then it floats, unless the kernel `keeps_outputs`."""

    def __init__(self, box, keeps_outputs=False):
        self.keeps_outputs = keeps_outputs
        # By line: each level that it has had, as "0", "1" or "z", and when.
        self._history = defaultdict(lambda: [("z", 0)])
        self._holders = defaultdict(threading.Lock)
        server = socketserver.ThreadingUnixStreamServer(str(box.dir / "bench"), self._serve)
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        box._cleanup.enter_context(server)
        box._cleanup.callback(server.shutdown)
        box.config.setdefault("gpio", {})["simulated"] = True
        box.env["PORTCULLIS_BENCH"] = server.server_address

    def level(self, line):
        return self._history[line][-1][0]

    def load(self, line, active="high", wiring="normally-closed"):
        """Each state that the load has been in, and since when. A floating line leaves the coil released."""
        states = []
        for level, since in list(self._history[line]):
            pulled_in = level == ("1" if active == "high" else "0")
            state = "on" if pulled_in == (wiring == "normally-open") else "off"
            if not states or states[-1][0] != state:
                states.append((state, since))
        return states

    def _serve(self, client, *_):
        requests = client.makefile()
        _, line, idle = requests.readline().split()
        line = int(line)

        def drive(level):
            self._history[line].append((level, time.monotonic()))

        with self._holders[line]:
            with contextlib.suppress(ConnectionError):
                found = self.level(line)
                drive(idle if found == "z" else found)
                client.sendall(found.encode())
                for request in requests:
                    if request.startswith("set"):
                        drive(request.split()[1])
                    client.sendall(self.level(line).encode())
            if not self.keeps_outputs:
                drive("z")


def keep_descriptors(box):
    """From now on the daemon starts as under systemd with FileDescriptorStoreMax."""
    inbox = box._cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    inbox.bind(str(box.dir / "notify"))
    store, lock = {}, threading.Lock()

    def read():
        text, fds, *_ = socket.recv_fds(inbox, 4096, 1)
        message = dict(line.split("=", 1) for line in text.decode().splitlines())
        if "FDSTOREREMOVE" in message and message["FDNAME"] in store:
            os.close(store.pop(message["FDNAME"]))
        if "FDSTORE" in message:
            store[message["FDNAME"]] = fds[0]

    def listen():
        while inbox.recv(1, socket.MSG_PEEK):
            with lock:
                read()

    def spawn(*arguments, env=None, **options):
        with lock:
            names, fds = ":".join(store), list(store.values())
        env = box.env | (env or {}) | {"NOTIFY_SOCKET": inbox.getsockname(), "LISTEN_FDNAMES": names}
        command = [sys.executable, "-c", EXEC_WITH_DESCRIPTORS, " ".join(map(str, fds)), BINARY, *arguments]
        process = box._cleanup.enter_context(subprocess.Popen(command, env=env, pass_fds=fds, **options))
        box._cleanup.callback(process.kill)
        return process

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    box._cleanup.callback(lambda: [os.close(fd) for fd in store.values()])
    box._cleanup.callback(listener.join)
    box._cleanup.callback(inbox.shutdown, socket.SHUT_RD)
    box.spawn = spawn
    return store
