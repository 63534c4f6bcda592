import time

# Seconds. Only a failing test waits this long, so it can be generous to a loaded machine.
PATIENCE = 60


def eventually(probe, what="the condition"):
    """Calls `probe` until it returns something true, and returns that."""
    deadline, pause = time.monotonic() + PATIENCE, 0.005
    while not (value := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return value
