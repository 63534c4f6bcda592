"""The far ends of serial lines. Each has a `path` to give to a host's `serial` key."""

import contextlib
import os
import select
import signal
import subprocess
import threading
import tty

from .waiting import eventually


class Line:
    """A PTY whose tty the daemon opens. `received` holds every byte that the daemon has sent."""

    def __init__(self):
        # The tty stays open here too, so the line outlives a restart of the daemon.
        self.master, self._tty = os.openpty()
        tty.setraw(self._tty)
        os.set_blocking(self.master, False)
        self.path = os.ttyname(self._tty)
        self._received = bytearray()
        self._lock = threading.RLock()
        self._closing = os.eventfd(0)
        self._threads = []

    @property
    def received(self):
        """Includes bytes still in the kernel, so `received == b""` needs no wait to be meaningful."""
        self._take()
        return bytes(self._received)

    def wait_for(self, data):
        eventually(lambda: data in self.received, f"the device to receive {data!r}")

    def say(self, text):
        """Prints to the console unasked. In a `str`, a newline becomes CR LF."""
        self._write(self.master, text.replace("\n", "\r\n").encode() if isinstance(text, str) else text)

    def close(self):
        """As when the adapter is pulled."""
        if self._threads:
            os.eventfd_write(self._closing, 1)
            while self._threads:
                self._threads.pop().join()
            for fd in (self.master, self._tty, self._closing):
                os.close(fd)

    def _heard(self, data):
        raise NotImplementedError

    def _take(self):
        with self._lock, contextlib.suppress(BlockingIOError):
            while self._threads and (data := os.read(self.master, 65536)):
                self._received += data
                self._heard(data)

    def _write(self, fd, data):
        data = memoryview(data)
        while data and not select.select([self._closing], [fd], [])[0]:
            with contextlib.suppress(BlockingIOError):
                data = data[os.write(fd, data) :]

    def _whenever_readable(self, fd, action):
        def watch():
            while self._closing not in select.select([fd, self._closing], [], [])[0]:
                action()

        self._threads.append(threading.Thread(target=watch, daemon=True))
        self._threads[-1].start()


class Device(Line):
    """A scripted command line that echoes and edits like a switch's. It is silent until spoken to.

    `replies` maps a command to its output, or to a function of the device that returns the output.
    After None no prompt follows, and the test goes on with `say`. The function must not block.
    `commands` lists the lines that were entered, empty ones aside. All but `commands` may be changed.
    """

    def __init__(self, replies=None, prompt="sw1#"):
        super().__init__()
        self.replies = {"show version": "Test OS 1.0", **(replies or {})}
        self.prompt = prompt
        self.echo = True
        self._commands = []
        self._line = bytearray()
        self._whenever_readable(self.master, self._take)

    @property
    def commands(self):
        self._take()
        return list(self._commands)

    def _heard(self, data):
        echo = bytearray()
        for byte in data:
            if byte in b"\r\n\x03":
                self.say(bytes(echo) * self.echo + b"\r\n")
                line = b"" if byte == 3 else bytes(self._line)
                echo.clear()
                self._line.clear()
                self._run(line.decode(errors="replace").strip())
            elif byte in b"\x15\x08\x7f":
                count = len(self._line) if byte == 0x15 else min(1, len(self._line))
                del self._line[len(self._line) - count :]
                echo += b"\b \b" * count
            elif byte >= 0x20:
                self._line.append(byte)
                echo.append(byte)
        self.say(bytes(echo) * self.echo)

    def _run(self, command):
        output = ""
        if command:
            self._commands.append(command)
            output = self.replies.get(command, "% Invalid input detected at '^' marker.")
        if callable(output):
            output = output(self)
        if output is not None:
            self.say(f"{output}\n{self.prompt}" if output else self.prompt)


class Program(Line):
    """A real program on a terminal of its own, joined to the daemon's tty as if by a null-modem cable."""

    def __init__(self, *argv, cwd=None, env=None):
        super().__init__()
        self._far, self._far_tty = os.openpty()
        os.set_blocking(self._far, False)
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *argv],
            stdin=self._far_tty,
            stdout=self._far_tty,
            stderr=self._far_tty,
            cwd=cwd,
            env={"PATH": os.environ["PATH"], "TERM": "vt100", "LANG": "C.UTF-8", **(env or {})},
        )
        self._whenever_readable(self.master, self._take)
        self._whenever_readable(self._far, lambda: self.say(os.read(self._far, 65536)))

    def _heard(self, data):
        self._write(self._far, data)

    def close(self):
        if self._threads:
            super().close()
            if self.process.poll() is None:
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            os.close(self._far)
            os.close(self._far_tty)
