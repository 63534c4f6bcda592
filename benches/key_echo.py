"""The time from pressing a key to seeing its echo, on a device that echoes at once.

Each contender has its own PTY with `cat` at the far end. Portcullis runs with its defaults, so the console is
recorded. Keys are timed back to back, and again with a pause in which the path goes idle, as a typist's does.
"""

import itertools
import json
import os
import select
import string
import subprocess

import websocket

from harness import PATIENCE, Box, eventually
from harness.browser import Script, add_user
from harness.people import User, listen_for_ssh
from kit import heading, peers, scaled, take_turns, time_table

KEYS = scaled(600)
PAUSE = 0.005
GOAL = {"Portcullis": 0.75}


def echoing_line(box):
    device, path = peers.open_line(box)
    peers.run(box, "cat", stdin=device, stdout=device)
    return path


class Typist:
    """Types one key for each call. Subclasses have `send`, `receive` and `fileno`."""

    def __init__(self):
        self._keys = itertools.cycle(letter.encode() for letter in string.ascii_lowercase)
        # picocom discards what was typed before it opened its port.
        eventually(self._echoes, "an echo")

    def _echoes(self):
        self.send(b"@")
        heard = b""
        while select.select([self], [], [], 0.5)[0]:
            heard += (more := self.receive())
            self.drawn(more)
        return heard.endswith(b"@")

    def drawn(self, output):
        """What the client does once it has shown output."""

    def __call__(self):
        self.send(key := next(self._keys))
        while not (echo := self.receive()):
            pass
        return self, key, echo


class OnDescriptors(Typist):
    def __init__(self, keys, screen):
        self._keyboard, self._screen = keys, screen
        super().__init__()

    def fileno(self):
        return self._screen.fileno()

    def send(self, key):
        os.write(self._keyboard.fileno(), key)

    def receive(self):
        output = os.read(self.fileno(), 4096)
        assert output, "the session has ended"
        return output


class OnWebSocket(Typist):
    def __init__(self, url, certificate, **options):
        trust = {"ca_certs": certificate}
        self._socket = websocket.create_connection(url, PATIENCE, sslopt=trust, **options)
        self.greet()
        super().__init__()

    def fileno(self):
        return self._socket.fileno()


class OnPage(OnWebSocket):
    def greet(self):
        self._socket.send(json.dumps({"type": "resize", "columns": 80, "rows": 24}))

    def send(self, key):
        self._socket.send_binary(key)

    def receive(self):
        kind, frame = self._socket.recv_data(control_frame=True)
        return frame[8:] if kind == websocket.ABNF.OPCODE_BINARY else b""

    def drawn(self, output):
        self._socket.send(json.dumps({"type": "drawn", "bytes": len(output)}))


class OnTtyd(OnWebSocket):
    DATA = b"0"

    def greet(self):
        self._socket.send(json.dumps({"AuthToken": "", "columns": 80, "rows": 24}))

    def send(self, key):
        self._socket.send_binary(self.DATA + key)

    def receive(self):
        _, frame = self._socket.recv_data(control_frame=True)
        return frame[1:] if frame.startswith(self.DATA) else b""


def is_echo(result):
    typist, key, echo = result
    typist.drawn(echo)
    return echo == key


def compare(typists, against):
    print("Back to back:\n")
    time_table(take_turns(typists, scaled(40), is_echo, in_a_row=50), against, GOAL)
    print(f"After a pause of {PAUSE * 1000:g} ms:\n")
    time_table(take_turns(typists, KEYS, is_echo, pause=PAUSE), against, GOAL)


def through_ssh(box, ann, host):
    def client(command):
        process = peers.run(box, *command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        return OnDescriptors(process.stdin, process.stdout)

    def ser2net(options):
        _, [connection] = peers.ser2net(box, [echoing_line(box)], options)
        return OnDescriptors(connection, connection)

    sshd = peers.Sshd(box, ann)
    heading("A key's echo through OpenSSH's client")
    typists = {
        "Portcullis": client(ann.command(host=host, options=peers.AT_A_TERMINAL)),
        "sshd with picocom": client(sshd.command(*peers.picocom(echoing_line(box)))),
        "sshd alone, with `cat` on its own PTY": client(sshd.command("sh -c 'stty raw -echo; exec cat'")),
        "ser2net on plain TCP": ser2net({}),
        "ser2net on plain TCP, tuned": ser2net({"chardelay": "false"}),
    }
    compare(typists, against="sshd with picocom")


def through_websocket(box, host):
    page = f"wss://127.0.0.1:{box.https_port}/api/hosts/{host}/console"
    port, certificate = peers.ttyd(box, echoing_line(box))
    heading("A key's echo over the page's WebSocket")
    typists = {
        "Portcullis": OnPage(page, box.ca_file, header=Script(box, add_user(box)).headers),
        "ttyd with picocom": OnTtyd(f"wss://127.0.0.1:{port}/ws", certificate, subprotocols=["tty"]),
    }
    compare(typists, against="ttyd with picocom")


with Box() as box:
    for_ssh, for_page = peers.add_hosts(listen_for_ssh(box), [echoing_line(box), echoing_line(box)])
    ann = User(box, "ann", "operator")
    box.start()
    through_ssh(box, ann, for_ssh)
    through_websocket(box, for_page)
