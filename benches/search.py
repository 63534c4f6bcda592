"""Searching 1 GB of one console's recording, beside zstdcat and grep on the same files."""

import os
import statistics
import subprocess
from urllib.parse import quote

from harness.browser import Script, add_user
from kit import duration, heading, scaled, table, take_turns, verdict
from kit.aged import aged_box, recording

MEGABYTES = 1000
PEER = "`zstdcat \\| grep`"
# Each with the options that give it to grep.
PATTERNS = {
    "Literal, no match": ("Traceback", "-F"),
    "Literal, rare": ("MALLOCFAIL", "-F"),
    "Literal, common": ("LINK-3-UPDOWN", "-F"),
    "Any case, no match": ("kernel panic", "-Fi"),
    "Any case, rare": ("memory ALLOCATION", "-Fi"),
    "Any case, common": ("is FLAPPING", "-Fi"),
    "Regex, no match": ("[A-Z]{4}[0-9]{6}", "-E"),
    "Regex, rare": ("%[A-Z]+-[0-2]-[A-Z]+:", "-E"),
    "Regex, common": ("[1-9][0-9]* (CRC|runts|giants)", "-E"),
}


def contenders(box, script, agent, text, options):
    """Each returns a function that gives the count of matches and the latest of them, off the clock."""
    pattern, found = "(?i)" * ("i" in options) + text, box.dir / "found"
    segments = sorted(recording(MEGABYTES).glob("*.zst"))

    def lines_less(columns):
        lines = [line[columns:] for line in found.read_text().splitlines()]
        return len(lines), lines

    def peer():
        with found.open("wb") as out, subprocess.Popen(["zstdcat", *segments], stdout=subprocess.PIPE) as cat:
            subprocess.run(
                ["grep", options, text], stdin=cat.stdout, stdout=out, env=os.environ | {"LC_ALL": "C"}
            )
        return lambda: lines_less(0)

    def cli():
        with found.open("wb") as out:
            assert box.spawn("log", "sw0", "--grep", pattern, stdout=out).wait() == 0
        return lambda: lines_less(len("2026-01-01 00:00:00   "))

    def web():
        answer = script("GET", f"recordings/sw0/search?pattern={quote(pattern)}")
        return lambda: (answer["total"], [match["text"] for match in reversed(answer["matches"])])

    def mcp():
        answer = agent.search_log(host="sw0", pattern=pattern)
        return lambda: (answer["total"], [match["line"] for match in answer["matches"]])

    return {PEER: peer, "`log --grep`": cli, "Web API": web, "MCP, masked": mcp}


def row(label, racers):
    count, wanted = racers[PEER]()()

    def agrees(answer):
        total, latest = answer()
        return total == count and len(latest) >= min(count, 20) and latest == wanted[count - len(latest) :]

    times = take_turns(racers, scaled(3), agrees, warm_up=0)
    peer, *ours = map(statistics.median, times.values())
    cells = [f"{duration(seconds)} ({seconds / peer:.2f})" for seconds in ours]
    return [label, f"{count:,}", duration(peer), *cells, verdict(max(ours) / peer, 1)]


with aged_box(hosts=1, entries=0, megabytes=MEGABYTES) as box:
    script, agent = Script(box, add_user(box.start())), box.agent()
    racers = {label: contenders(box, script, agent, *pattern) for label, pattern in PATTERNS.items()}
    rows = [row(*race) for race in racers.items()]
    heading("Searching a recording")
    table(["Pattern", "Matches", *racers["Literal, rare"], "Goal"], rows)
