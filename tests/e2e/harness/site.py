"""A busy box for the tests of faults: its devices, its people, and the proof that they still get in."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from .browser import PASSWORD, Script
from .faults import Crowd, open_websocket, say_and_wait
from .people import User, listen_for_ssh
from .vitals import MEMORY_CAP_MIB, Vitals


@pytest.fixture
def site_under_the_cap(box):
    site = Site(box)
    yield site
    print(f"Peak: {site.vitals.peak_mib:.0f} MiB")
    assert site.vitals.peak_mib < MEMORY_CAP_MIB


class Site:
    """Add any further hosts before `start`. Agents may run what is not disruptive."""

    def __init__(self, box):
        self.box = listen_for_ssh(box)
        self.switches = {name: box.device(name, profile="cisco-ios") for name in ("sw1", "sw2", "sw3", "sw4")}
        self.noisy = box.device("noisy")
        box.rule(max_risk="medium")
        self.user = User(box, "ann", "admin", password=PASSWORD)
        self._chance, self._asked = random.Random(9), 0

    def start(self, env=None):
        self.box.start(env)
        self.agent, self.script, self.vitals = self.box.agent(), Script(self.box, "ann"), Vitals(self.box)
        return self

    def flood(self, size):
        """Returns the random bytes that `noisy` has printed."""
        noise = self._chance.randbytes(size)
        say_and_wait(self.vitals, "noisy", self.noisy, noise)
        return noise

    def stall_every_way(self):
        crowd = Crowd(self.box)
        crowd.strangers()
        crowd.on_the_control_socket()
        crowd.on_the_control_socket(b"\0\0\1\0half")
        crowd.on_the_web(self.agent, self.script, "noisy")
        crowd.over_ssh(self.user, "console noisy --watch", "log noisy --raw --follow", "file add never-ends")
        crowd.at_a_terminal("noisy")
        return crowd

    def check_that_people_get_in(self):
        """Over SSH, at the box's own shell, and with a password over HTTPS; and types over a WebSocket."""
        assert self.user.ssh("show version", host="sw1").stdout == "Test OS 1.0\n"
        assert self.box.cli("run", "sw1", "show version").stdout == "Test OS 1.0\n"
        credentials = json.dumps({"name": "ann", "password": PASSWORD})
        signed_in = self.box.http("POST", "/api/session", credentials, secure=True)
        cookie = {"Cookie": signed_in.headers["Set-Cookie"].split(";")[0], "Origin": self.box.https_url}
        assert self.box.http("DELETE", "/api/session", headers=cookie, secure=True).status == 200
        command = self._new_command("sw1")
        terminal, shown = open_websocket(self.box, self.script, "hosts/sw1/console?mode=take"), b""
        terminal.send_binary(f"{command}\r".encode())
        while f"answer to {command}\r\nsw1#".encode() not in shown:
            frame = terminal.recv()
            shown += frame[8:] if isinstance(frame, bytes) else b""
        terminal.close()

    def work_at_once(self, agents, commands_each):
        """Checks that each agent gets the answers to its own commands, and that each of those ran once."""
        hosts = [host for host in self.switches if host != "sw1"]
        plans = [self._chance.choices(hosts, k=commands_each) for _ in agents]
        plans = [[(host, self._new_command(host)) for host in plan] for plan in plans]
        before = {host: len(self.switches[host].commands) for host in hosts}

        def work(agent, plan):
            for host, command in plan:
                result = agent.finish(agent.ask(host, command))
                assert (result["status"], result["output"]) == ("done", f"answer to {command}"), result

        with ThreadPoolExecutor(len(agents)) as pool:
            list(pool.map(work, agents, plans))
        ran = [(host, command) for host in hosts for command in self.switches[host].commands[before[host] :]]
        assert sorted(ran) == sorted(step for plan in plans for step in plan)

    def _new_command(self, host):
        self._asked += 1
        command = f"show item {self._asked}"
        self.switches[host].replies[command] = f"answer to {command}"
        return command
