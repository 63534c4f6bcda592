"""Devices and clients that misbehave. PORTCULLIS_REPLUGS and PORTCULLIS_FAULT_SCALE make the long forms."""

import os
import select

import pytest

from harness import eventually
from harness.faults import Crowd, Replugged, deaf, open_websocket, say_and_wait
from harness.site import site_under_the_cap

REPLUGS = int(os.environ.get("PORTCULLIS_REPLUGS", "6"))
SCALE = int(os.environ.get("PORTCULLIS_FAULT_SCALE", "1"))


site = site_under_the_cap


@pytest.mark.timeout(180 + REPLUGS)
def test_a_port_that_is_replugged_again_and_again_loses_nothing_and_gets_no_stray_byte(box, site):
    port, printed = Replugged(box, "loose"), b""
    vitals = site.start().vitals
    for number in range(REPLUGS + 1):
        line = b"plugged in %d\r\n" % number
        say_and_wait(vitals, "loose", port.device, line)
        printed += line
        assert port.device.received == b""
        if number == 0:
            box.cli("log", "loose")
            before = vitals.counts()
        if number < REPLUGS:
            port.replug(vitals)
    assert box.cli("log", "loose", "--raw", text=False).stdout == printed
    print(f"Before: {before}. After {REPLUGS} replugs: {vitals.return_to(before)}")
    assert site.agent.run("loose", "show version")["output"] == "Test OS 1.0"


def test_a_device_that_stops_reading_holds_up_nothing_and_runs_nothing_when_it_wakes(box, site):
    stuck = box.device("stuck")
    assert site.start().agent.run("stuck", "show version")["status"] == "done"
    with deaf(stuck):
        request = site.agent.ask("stuck", "show clock")
        site.check_that_people_get_in()
        assert site.agent.finish(request)["status"] in ("blocked", "failed")
        typist = open_websocket(box, site.script, "hosts/stuck/console?mode=take")
        for _ in range(30 * SCALE):
            typist.send_binary(b"x" * (1 << 20))
        while "More was typed than the line can take" not in str(typist.recv()):
            pass
        say_and_wait(site.vitals, "stuck", stuck, b"still recorded")
        typist.close()
        eventually(lambda: all("in_use_by" not in host for host in box.json("hosts")), "a free console")
    assert stuck.commands == ["show version"] and len(stuck.received) < 1 << 20


def test_binary_noise_is_recorded_exactly_and_the_console_works_once_it_stops(box, site):
    agent = site.start().agent
    site.noisy.replies["show noise"] = lambda _: None
    request = agent.ask("noisy", "show noise")
    site.noisy.wait_for(b"show noise\r")
    noise = b""
    for _ in range(SCALE):
        noise += site.flood(1 << 20)
        assert "\x1b" not in agent.read_console(host="noisy")["screen"]
    assert box.cli("log", "noisy", "--raw", text=False).stdout.endswith(noise)
    site.check_that_people_get_in()
    agent.cancel_request(request_id=request["request_id"])
    agent.finish(request)
    # A device that has been restarted resets its terminal.
    site.noisy.say(b"\r\n\x1bc\r\nnoisy#")
    eventually(lambda: agent.read_console(host="noisy")["console"]["state"] == "prompt", "the prompt")
    assert agent.run("noisy", "show version")["output"] == "Test OS 1.0"
    assert site.noisy.commands == ["show noise", "show version"]


def test_people_get_in_past_clients_that_stall_and_nothing_is_left_when_those_vanish(box, site):
    site.start().flood(1 << 10)
    site.check_that_people_get_in()
    box.cli("log", "sw1")
    before = site.vitals.counts()
    for _ in range(SCALE):
        with site.stall_every_way() as crowd:
            site.flood(512 << 10)
            for _ in range(300):
                crowd.dial(box.https_port)
                crowd.dial(box.http_port)
                crowd.dial(box.ssh_port)
                crowd.on_the_control_socket()
            site.check_that_people_get_in()
    site.vitals.return_to(before)


def test_a_call_whose_client_has_vanished_stops_waiting_and_its_request_stands(box, site):
    agent, vitals = site.start().agent, site.vitals

    def wait_on(crowd, host):
        call = crowd.call(
            agent, "execute_command", host=host, command="reload", reason="test", wait_ms=50_000
        )
        eventually(lambda: any(request["host"] == host for request in box.json("requests")), "the request")
        return call

    with Crowd(box) as staying:
        earlier, before = wait_on(staying, "sw1"), vitals.counts()
        with Crowd(box) as vanishing:
            wait_on(vanishing, "sw2")
        vitals.return_to(before)
        assert not select.select([earlier], [], [], 0)[0], "it only ended with its whole wait"
    assert len(box.json("requests")) == 2


def test_twenty_agents_at_once_each_get_their_own_answers(box, site):
    site.start().work_at_once([box.agent(f"agent{n}") for n in range(20)], 5 * SCALE)
    box.cli("audit", "verify")
