"""The daemon is killed at random moments under load. PORTCULLIS_KILLS sets how often."""

import contextlib
import http.client
import itertools
import json
import os
import random
import re
import statistics
import subprocess
import threading
import time

import pytest

from harness import eventually

KILLS = int(os.environ.get("PORTCULLIS_KILLS", "8"))
# The long form also asserts on time, which a busy machine could fail.
IS_LONG = "PORTCULLIS_KILLS" in os.environ


class Ticker:
    """Prints numbered marks on a console while `during` is open, and notes when."""

    def __init__(self, box):
        self.line, self.runs, self._numbers = box.device("ticker"), [], itertools.count()

    @contextlib.contextmanager
    def during(self):
        ticks, over = {}, threading.Event()

        def tick():
            while not over.wait(0.005):
                number = next(self._numbers)
                ticks[number] = time.monotonic()
                self.line.say(f"<{number:09}>\n")

        thread = threading.Thread(target=tick)
        thread.start()
        try:
            yield
        finally:
            self.runs.append((ticks, time.monotonic()))
            over.set()
            thread.join()

    def seconds_lost(self, recording):
        """For each run. That must be one stretch: the kernel keeps what the daemon had not yet read."""
        numbers = [int(number) for number in re.findall(r"<(\d{9})>", recording)]
        recorded = set(numbers)
        assert numbers == sorted(recorded)
        for ticks, ended in self.runs:
            missing = sorted(ticks.keys() - recorded)
            assert all(after == before + 1 for before, after in itertools.pairwise(missing))
            yield max(0, ended - ticks[missing[0]]) if missing else 0


@pytest.mark.timeout(180 + 5 * KILLS)
def test_every_command_that_a_device_ran_is_on_record_and_none_ran_twice(box):
    switches = {name: box.device(name, profile="cisco-ios") for name in ("sw1", "sw2", "sw3")}
    box.rule(max_risk="medium")
    ticker = Ticker(box)
    agent = box.start().agent()
    chance, finished = random.Random(9), threading.Event()

    def work(host):
        """Asks again under the same key until it has an answer, as a client does after a broken call."""
        for number in itertools.count():
            command = f"show {host} {number}"
            while not finished.is_set():
                with contextlib.suppress(OSError, http.client.HTTPException, json.JSONDecodeError):
                    agent.ask(host, command, idempotency_key=command, wait_ms=5000)
                    break
                finished.wait(0.02)
            else:
                return

    def ran():
        return [command for switch in switches.values() for command in switch.commands]

    workers = [threading.Thread(target=work, args=[host]) for host in switches]
    for worker in workers:
        worker.start()
    try:
        for kill in range(KILLS):
            with ticker.during():
                before = len(ran())
                eventually(lambda before=before: len(ran()) > before, "a command to run")
                if kill == 0:
                    shown = eventually(lambda: re.findall(r"<\d{9}>", box.cli("log", "ticker").stdout))
                time.sleep(chance.uniform(0, 1.5 if kill % 4 == 3 else 0.05))
                box.kill()
            if kill % 8 == 5:
                box.daemon = box.spawn("serve", stderr=subprocess.DEVNULL)
                time.sleep(chance.uniform(0, 0.05))
                box.kill()
            box.start()
    finally:
        finished.set()
        for worker in workers:
            worker.join()
    box.stop()

    entries = map(json.loads, box.cli("audit", "export").stdout.splitlines())
    on_record = {entry["detail"]["command"] for entry in entries if entry["event"] == "request.sending"}
    assert len(ran()) == len(set(ran())) and set(ran()) <= on_record
    box.cli("audit", "verify")
    assert not (box.state_dir / "damaged").exists()

    recording = box.cli("log", "ticker", "--raw").stdout
    assert all(mark in recording for mark in shown)
    lost = list(ticker.seconds_lost(recording))
    median = statistics.median(lost)
    print(
        f"{KILLS} kills, {len(ran())} commands; recording lost: median {median:.2f} s, most {max(lost):.2f} s"
    )
    assert not IS_LONG or max(lost) < 1


def test_a_cursor_from_before_a_crash_skips_nothing_that_was_printed_after_it(box):
    switch = box.device()
    agent = box.start().agent()
    switch.say("kept\n" * 3)
    eventually(lambda: box.cli("log", "sw1").stdout.count("kept") == 3)
    (segment,) = box.state_dir.glob("recordings/sw1/*.rec")
    stored = segment.read_bytes()
    switch.say("seen, but lost in the crash\n")
    cursor = agent.read_console(host="sw1", cursor=0, expect="crash")["cursor"]
    box.kill()
    segment.write_bytes(stored)
    box.start()
    switch.say("Kernel panic\n" + "and more\n" * 9 + "the end\n")
    reading = agent.read_console(host="sw1", cursor=cursor, expect="the end")
    assert reading["output"].startswith("Kernel panic\n") and "restarted" in reading["notice"]
    assert "notice" not in agent.read_console(host="sw1", cursor=reading["cursor"])
