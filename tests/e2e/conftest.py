"""A whole test:

def test_a_command_waits_for_a_person(box):
    switch = box.device("sw1", {"show clock": "03:00"})
    agent = box.start().agent()
    request = agent.ask("sw1", "show clock")
    assert switch.received == b""
    box.cli("approve", request["request_id"])
    assert agent.finish(request)["output"] == "03:00"
"""

import pytest

pytest.register_assert_rewrite("harness")

from harness import Box  # noqa: E402


@pytest.fixture
def box():
    """A box with no hosts, not yet started. The daemon's log is shown if the test fails."""
    with Box() as box:
        yield box
        print(box.log)
        assert "panicked" not in box.log
