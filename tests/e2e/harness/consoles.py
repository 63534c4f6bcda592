"""People at consoles: `portcullis console` on a terminal, or on pipes."""

import contextlib
import os
import subprocess
import termios
import threading

from .waiting import PATIENCE, eventually

ESCAPE = b"\x1d"


def _collect(fd, into):
    def read():
        with contextlib.suppress(OSError):
            while data := os.read(fd, 1 << 16):
                into.extend(data)

    thread = threading.Thread(target=read, daemon=True)
    thread.start()
    return thread


class Terminal:
    """`shown` holds all that has been written to the terminal."""

    def __init__(self, box, *arguments):
        self.master, self.tty = os.openpty()
        termios.tcsetwinsize(self.tty, (24, 80))
        self.usual = termios.tcgetattr(self.tty)
        self.shown = bytearray()
        self.process = box.spawn("console", *arguments, stdin=self.tty, stdout=self.tty, stderr=self.tty)
        _collect(self.master, self.shown)

    def sees(self, text):
        text = text.encode() if isinstance(text, str) else text
        eventually(lambda: text in self.shown, f"{text!r} on the terminal")
        return self

    def type(self, keys):
        keys = memoryview(keys.encode() if isinstance(keys, str) else keys)
        while keys:
            keys = keys[os.write(self.master, keys) :]
        return self

    def menu(self, keys):
        return self.type(ESCAPE + keys.encode())

    def ended(self):
        """Returns the exit status, and checks that the terminal is as it was found."""
        status = self.process.wait(PATIENCE)
        assert termios.tcgetattr(self.tty) == self.usual
        return status

    def leave(self):
        assert self.menu("q").ended() == 0


class Pipes:
    """Returns once it is attached. Unless it `reads`, its output is left in the pipe."""

    def __init__(self, box, *arguments, reads=True):
        pipe = subprocess.PIPE
        self.process = box.spawn("console", *arguments, stdin=pipe, stdout=pipe, stderr=pipe)
        self.output, self.notices = bytearray(), bytearray()
        _collect(self.process.stderr.fileno(), self.notices)
        if reads:
            self.read()
        eventually(lambda: self.notices, "the console to say where it stands")

    def read(self):
        _collect(self.process.stdout.fileno(), self.output)

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()
