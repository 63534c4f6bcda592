"""What a process and all its descendants cost, from /proc."""

import contextlib
import time
from pathlib import Path


def _tree(pid):
    yield Path(f"/proc/{pid}")
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for child in children.read_text().split():
                yield from _tree(child)


def _field(path, name):
    return next(int(line.split()[1]) for line in path.read_text().splitlines() if line.startswith(f"{name}:"))


def _cpu_seconds(process):
    # The clock that clock_getcpuclockid(3) names. It counts nanoseconds, and threads that have ended.
    return time.clock_gettime(~int(process.name) << 3 | 2)


def memory_mib(pid, field="Pss"):
    """By default a page that several processes share is divided among them."""
    return sum(_field(process / "smaps_rollup", field) for process in _tree(pid)) / 1024


class Usage:
    """Measures a `with` block: `cpu` in per cent of one core, and bytes `written` towards a disk."""

    def __init__(self, pid):
        self._processes = list(_tree(pid))

    def _counters(self):
        written = sum(_field(process / "io", "write_bytes") for process in self._processes)
        return time.monotonic(), sum(map(_cpu_seconds, self._processes)), written

    def __enter__(self):
        self._before = self._counters()
        return self

    def __exit__(self, *_):
        seconds, cpu, self.written = (
            new - old for new, old in zip(self._counters(), self._before, strict=True)
        )
        self.cpu = 100 * cpu / seconds
