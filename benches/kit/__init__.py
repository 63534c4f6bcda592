"""What the benchmarks share. A benchmark is a script beside this folder, which `benches/run` finds by name.

It sets a box up with the tests' harness, measures, asserts that each result is right, and prints Markdown:

    times = take_turns({"Portcullis": ours, "grep": theirs}, scaled(20), check)
    heading("Search")
    time_table(times, against="grep", goals={"Portcullis": 1})

A wrong result fails the run. A missed goal is only printed as missed.
"""

from .tables import duration, heading, table, time_table, verdict
from .timing import scaled, take_turns
from .usage import Usage, memory_mib

__all__ = [
    "Usage",
    "duration",
    "heading",
    "memory_mib",
    "scaled",
    "table",
    "take_turns",
    "time_table",
    "verdict",
]
