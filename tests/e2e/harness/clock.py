"""A wall clock for the daemon alone, through libfaketime."""

import glob


class Clock:
    """Start the box with `env`. The monotonic clock is left alone, as when a real clock is set."""

    def __init__(self, box):
        [library] = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
        self._file = box.dir / "faketime"
        self.env = {
            "LD_PRELOAD": library,
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            "DONT_FAKE_MONOTONIC": "1",
        }
        self.set(0)

    def set(self, years):
        """Puts it so many years from the true time, at once."""
        draft = self._file.with_suffix(".new")
        draft.write_text(f"{365 * years:+}d\n")
        draft.replace(self._file)
