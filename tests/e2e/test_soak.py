"""All the faults of devices, clients and the clock together. PORTCULLIS_SOAK_MINUTES makes it a soak."""

import itertools
import os
import statistics
import time

import pytest

from harness.clock import Clock
from harness.faults import Crowd, Replugged, deaf, open_websocket
from harness.site import Site
from harness.vitals import MEMORY_CAP_MIB

SECONDS = float(os.environ.get("PORTCULLIS_SOAK_MINUTES", "0")) * 60
ROUND_SECONDS = 10
# The allocator and the caches of SQLite and of regular expressions settle within this.
SLACK_MIB = 8


@pytest.mark.timeout(SECONDS + 300)
def test_a_mix_of_faults_leaves_nothing_behind(box):
    site, clock, port = Site(box), Clock(box), Replugged(box, "loose")
    stuck = box.device("stuck")
    box.config["recordings"] = {"quota_mib": 16}
    box.config["schedule"] = {"capture_every_minutes": 1, "hosts": ["loose"]}
    box.config["hosts"]["program"] = {"command": ["busybox", "sh", "-i"], "agent_access": "gated"}
    agent, vitals = site.start(clock.env).agent, site.vitals
    agents = [box.agent(f"agent{n}") for n in range(20)]
    years = itertools.cycle([12, -30, 0, 70, -3])

    def one_round():
        with site.stall_every_way():
            clock.set(next(years))
            site.flood(128 << 10)
            agent.read_console(host="noisy")
            port.replug(vitals)
            typist = open_websocket(box, site.script, "hosts/stuck/console?mode=take")
            typist.send_binary(b"x" * (100 << 10))
            terminal = agent.create_terminal(host="program")["terminal_id"]
            agent.finish(agent.send_command(terminal_id=terminal, command="echo hello", reason="soak"))
            agent.close_terminal(terminal_id=terminal)
            agent.cancel_request(request_id=agent.ask("sw2", "reload")["request_id"])
            site.work_at_once(agents, 1)
            site.check_that_people_get_in()
            typist.shutdown()
        box.reload()

    idle = vitals.counts()
    heap, began = [], time.monotonic()
    with deaf(stuck), Crowd(box) as never_leave:
        if SECONDS >= 300:
            # The daemon's own deadlines have to end these.
            never_leave.strangers()
            never_leave.on_the_web(agent, site.script, "noisy")
        while not heap or time.monotonic() - began < SECONDS:
            time.sleep(max(0, began + len(heap) * ROUND_SECONDS - time.monotonic()))
            one_round()
            heap.append(vitals.heap_mib)
            if len(heap) % 25 == 1:
                print(f"round {len(heap)}: {heap[-1]:.1f} MiB, {vitals.counts()}", flush=True)
        left = vitals.return_to(idle, kinds=idle if SECONDS else ["tasks", "descriptors"])
    print(f"{len(heap)} rounds. Before: {idle}. After: {left}. Peak {vitals.peak_mib:.0f} MiB.")
    assert vitals.peak_mib < MEMORY_CAP_MIB
    box.cli("audit", "verify")
    if third := len(heap) // 3:
        thirds = [statistics.median(heap[n * third : (n + 1) * third]) for n in range(3)]
        print("Heap in each third, in MiB:", [round(mib, 1) for mib in thirds])
        assert thirds[2] < thirds[1] + SLACK_MIB
