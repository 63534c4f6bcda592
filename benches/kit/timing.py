"""Timing contenders side by side."""

import os
import random
import time


def scaled(count):
    """A number of rounds or seconds, times BENCH_SCALE."""
    return max(2, round(count * float(os.environ.get("BENCH_SCALE", 1))))


def take_turns(contenders, rounds, check, warm_up=1, pause=0, in_a_row=1):
    """Returns the seconds that each function of `contenders` took in each call. A turn is `in_a_row` calls.

    They take turns in a shuffled order, so that a busy spell, or what another left to do, falls on all alike.
    `check` is given each result off the clock, and returns whether it is right.
    """
    times, shuffler = {name: [] for name in contenders}, random.Random(0)
    for _ in range(warm_up + rounds):
        for name in shuffler.sample(list(contenders), len(contenders)):
            for _ in range(in_a_row):
                time.sleep(pause)
                started = time.perf_counter()
                result = contenders[name]()
                times[name].append(time.perf_counter() - started)
                assert check(result), f"{name} gave {result!r:.500}"
    return {name: runs[warm_up * in_a_row :] for name, runs in times.items()}
