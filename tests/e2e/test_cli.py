"""The command line's own words and options."""

from harness import eventually


def test_an_option_that_could_be_the_boxs_or_the_devices_is_not_typed(box):
    switch = box.device("sw1", {"ls -l": "total 0", "ip --json addr": "[]"})
    box.start()
    assert "before the host" in box.cli("run", "sw1", "show version", "--json", status=1).stderr
    assert switch.received == b""
    assert box.cli("run", "sw1", "ls", "-l").stdout == "total 0\n"
    assert box.cli("run", "sw1", "ip --json addr").stdout == "[]\n"


def test_a_person_is_not_told_to_use_an_agents_tools(box):
    switch = box.device("sw1")
    box.start()
    switch.say("\nReload? [confirm]")
    eventually(lambda: box.json("hosts")[0]["console"]["state"] == "question")
    advice = box.cli("run", "sw1", "show version", status=1).stderr
    assert "at its console" in advice and "send_keys" not in advice


def test_the_audit_log_takes_a_hosts_name_in_any_case(box):
    box.device("sw1")
    box.start().cli("run", "sw1", "show version")
    assert {entry["host"] for entry in box.json("audit", "list", "--host", "SW1")} == {"sw1"}
