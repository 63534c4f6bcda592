"""The daemon is killed at random moments under load. PORTCULLIS_KILLS sets how often."""

import contextlib
import http.client
import itertools
import json
import os
import random
import threading
import time

from harness import eventually

KILLS = int(os.environ.get("PORTCULLIS_KILLS", "8"))


def test_every_command_that_a_device_ran_is_on_record_and_none_ran_twice(box):
    switches = {name: box.device(name, profile="cisco-ios") for name in ("sw1", "sw2", "sw3")}
    box.rule(max_risk="medium")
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
        for _ in range(KILLS):
            before = len(ran())
            eventually(lambda before=before: len(ran()) > before, "a command to run")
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
