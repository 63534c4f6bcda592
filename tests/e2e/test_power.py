"""What relays do to their loads, watched from outside the daemon."""

import subprocess

import pytest

from harness import eventually
from harness.bench import Bench, keep_descriptors

RELAY = {"gpio": 23, "active": "high", "wiring": "normally-closed", "min_off_ms": 50}
# The ways in which a line can outlive the daemon.
HELD = ["by systemd", "by the kernel"]


def rig(box, held):
    bench = Bench(box, keeps_outputs=held == "by the kernel")
    store = keep_descriptors(box) if held == "by systemd" else None
    return bench, lambda count: store is None or eventually(lambda: len(store) == count)


def states(load):
    return [state for state, _ in load]


def events(box):
    return [entry["event"] for entry in box.json("audit", "list", "--event", "power.", "--actor", "box")]


@pytest.mark.parametrize("held", [*HELD, "by nothing"])
def test_no_start_reload_stop_or_crash_moves_a_powered_load(box, held):
    bench, stored = rig(box, held)
    relays = {5: {"active": "low"}, 23: {"active": "high"}, 24: {"active": "high", "wiring": "normally-open"}}
    for line, relay in relays.items():
        box.device(f"h{line}", power=RELAY | relay | {"gpio": line})
    box.start()
    stored(3)
    eventually(lambda: bench.level(24) == "1")
    box.config["hosts"]["renamed"] = box.config["hosts"].pop("h5")
    removed = box.config["hosts"].pop("h24")
    box.reload()
    box.config["hosts"]["h24"] = removed
    box.reload()
    if held == "by nothing":
        assert states(bench.load(24, **relays.pop(24))) == ["off", "on"]
    box.restart()
    box.kill()
    box.start()
    for line, relay in relays.items():
        assert states(bench.load(line, **relay)) == (["off", "on"] if line == 24 else ["on"])


@pytest.mark.parametrize("held", HELD)
def test_off_holds_across_a_stop_and_a_crash(box, held):
    bench, stored = rig(box, held)
    box.device(power=RELAY)
    box.start().cli("power", "sw1", "off")
    stored(1)
    box.restart()
    box.kill()
    assert box.start().json("power", "sw1", "status")["power"] == "off"
    assert states(bench.load(23)) == ["on", "off"]
    box.cli("power", "sw1", "on")
    assert (states(bench.load(23)), events(box)) == (["on", "off", "on"], [])


def test_a_load_that_came_back_stays_on_and_is_reported(box):
    bench, _ = rig(box, "by nothing")
    box.device(power=RELAY)
    box.start().cli("power", "sw1", "off")
    box.restart()
    assert (states(bench.load(23)), events(box)) == (["on", "off", "on"], ["power.came_back"])


@pytest.mark.parametrize("held", HELD)
def test_a_cycle_cut_short_by_a_crash_is_finished(box, held):
    bench, stored = rig(box, held)
    box.device(power=RELAY | {"min_off_ms": 60_000})
    box.start()
    stored(1)
    box.spawn("power", "sw1", "cycle", stderr=subprocess.DEVNULL)
    eventually(lambda: bench.level(23) == "1")
    box.kill()
    box.config["hosts"]["sw1"]["power"]["min_off_ms"] = 300
    box.start()
    eventually(lambda: bench.level(23) == "0")
    _, (_, cut), (_, back) = bench.load(23)
    assert back - cut >= 0.3
    assert events(box) == ["power.cycle_finished"]


def test_a_line_that_cannot_be_had_at_start_is_claimed_once_it_can(box):
    bench, _ = rig(box, "by nothing")
    box.device(power=RELAY | {"wiring": "normally-open"})
    (box.dir / "bench").rename(box.dir / "not-yet")
    assert "A relay of sw1 cannot be used" in box.start().json("status")["alarms"][0]
    (box.dir / "not-yet").rename(box.dir / "bench")
    eventually(lambda: bench.level(23) == "1", "the load to be switched on")
    assert box.json("status")["alarms"] == []


def test_only_the_relay_makes_a_power_event(box):
    rig(box, "by nothing")
    box.device(replies={"power off": ""}, power=RELAY)
    box.start().cli("run", "sw1", "power off")
    box.cli("power", "sw1", "cycle")
    events = [event["event"] for event in box.agent().get_events()["events"]]
    assert [event for event in events if event.startswith("power.")] == ["power.cycle"]
    assert [it["detail"]["command"] for it in box.json("audit", "list", "--event", "power.")] == [
        "power cycle"
    ]


def test_two_supplies_are_cut_together_and_start_apart(box):
    bench, _ = rig(box, "by nothing")
    box.config["gpio"]["stagger_ms"] = 400
    box.device(power=RELAY | {"gpio": [23, 25], "min_off_ms": 200})
    box.start().cli("power", "sw1", "cycle")
    (_, _, (_, first_back)), (_, (_, last_cut), (_, last_back)) = bench.load(23), bench.load(25)
    assert first_back - last_cut >= 0.2
    assert last_back - last_cut >= 0.2 + 0.4


def test_two_uses_of_one_line_are_refused(box):
    box.device(power=RELAY | {"gpio": [23, 3]})
    for panel, user in ({"led": 3}, "panel.led"), ({"display": "ssd1306"}, "panel.display"):
        box.config["panel"] = panel
        box.write_config()
        assert f"line 3 is already used by `{user}`" in box.cli("check", status=1).stderr


def test_the_walkthrough_cuts_power_only_when_told_to(box):
    bench, _ = rig(box, "by nothing")
    switch = box.device(power=RELAY)
    assert "GPIO 23 (pin 16)" in box.start().cli("power", "sw1", "test").stdout
    assert states(bench.load(23)) == ["on"]
    test = box.spawn("power", "sw1", "test", "--cut", stdout=subprocess.PIPE, text=True)
    assert any("Listening" in line for line in test.stdout)
    switch.say("System Bootstrap\n")
    assert "is printing" in test.communicate()[0]
    assert (test.returncode, states(bench.load(23))) == (0, ["on", "off", "on"])
