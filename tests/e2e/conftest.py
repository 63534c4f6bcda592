"""A whole test:

def test_a_command_waits_for_a_person(box):
    switch = box.device("sw1", {"show clock": "03:00"})
    agent = box.start().agent()
    request = agent.ask("sw1", "show clock")
    assert switch.received == b""
    box.cli("approve", request["request_id"])
    assert agent.finish(request)["output"] == "03:00"
"""

import signal

import pytest

pytest.register_assert_rewrite("harness")

from harness import Box  # noqa: E402

# `nohup` and a script's `&` ignore these, and so would every program that a test starts.
# A handler is not inherited.
for ignored in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(ignored) == signal.SIG_IGN:
        signal.signal(ignored, lambda *_: None)


@pytest.fixture
def box(request):
    """A box with no hosts, not yet started. The daemon's log is shown if the test fails."""
    failures = request.session.testsfailed
    with Box() as box:
        yield box
        if request.session.testsfailed > failures or "panicked" in box.log:
            print(box.log)
        assert "panicked" not in box.log
