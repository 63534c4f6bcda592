"""What the daemon holds: memory, tasks, threads and descriptors."""

import os
import re
from pathlib import Path

from .waiting import eventually

MEMORY_CAP_MIB = 256


class Vitals:
    def __init__(self, box):
        self.box = box
        self._headers = {"Authorization": f"Bearer {box.json('metrics-token')['token']}"}

    def metric(self, name):
        text = self.box.http("GET", "/metrics", headers=self._headers).text
        return int(re.search(rf"^portcullis_{re.escape(name)} (\d+)", text, re.M)[1])

    def _status(self, field):
        status = Path(f"/proc/{self.box.daemon.pid}/status").read_text()
        return int(re.search(rf"^{field}:\s+(\d+)", status, re.M)[1])

    @property
    def heap_mib(self):
        """Resident memory, less the program's own pages."""
        return self._status("RssAnon") / 1024

    @property
    def peak_mib(self):
        """The most that has ever been resident, the program's own pages included."""
        return self._status("VmHWM") / 1024

    def counts(self):
        return {
            "descriptors": len(os.listdir(f"/proc/{self.box.daemon.pid}/fd")),
            "tasks": self.metric("tasks"),
            "threads": self._status("Threads"),
        }

    def return_to(self, before, kinds=("descriptors", "tasks")):
        """Waits until no count is higher than it was. An idle thread takes ten seconds to end."""
        now = {}

        def settled():
            now.update(self.counts())
            return all(now[kind] <= before[kind] for kind in kinds)

        try:
            eventually(settled)
        except AssertionError:
            raise AssertionError(f"the daemon held {before}, and now holds {now}") from None
        return now
