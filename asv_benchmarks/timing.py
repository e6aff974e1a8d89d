"""What the peer jobs share: a race between the sides, the hardware's limits, and a table's row."""

import json
import time
import tracemalloc
from functools import cache, partial

import numpy as np

ROUNDS, TURN, SLOW = 3, 0.3, 1.5  # a call of over SLOW seconds is made once


def _turn(call):
    time.sleep(0.15)  # until the other side's idle threads stop spinning
    times, end = [], time.perf_counter() + TURN
    while time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def race(ours, *peers):
    """Each call's best time. They take turns, so that a slow spell of the machine hits them all."""
    ours()  # compile
    times = [_turn(call) for call in (ours, *peers)]
    for _ in range(ROUNDS - 1):
        for at, call in enumerate((ours, *peers)):
            if times[at] < SLOW:
                times[at] = min(times[at], _turn(call))
    return times


def race_fits(models, *data):
    return race(*(partial(model.fit, *data) for model in models))


def peak_bytes(model, *data):
    tracemalloc.start()
    model.fit(*data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@cache
def hardware():
    """Bytes read, and operations of BLAS, in a second on all cores."""
    large, square = np.ones((20_000, 4000)), np.ones((2000, 2000))
    other = square.copy()
    reading, product = race(partial(large.dot, np.ones(4000)), partial(square.dot, other))
    return large.nbytes / reading, 2 * len(square) ** 3 / product


def shape(n, d, k):
    return f"{n:,} × {d:,} → {k}"


def row(job, ours, peer, theirs, target=None, least=None):
    """`least` are the bytes that the method must move, and the operations that it must do."""
    found = {"job": job, "seconds": ours, "peer": peer, "ratio": theirs / ours, "target": target}
    if least:
        limits = dict(zip(("memory", "arithmetic"), np.divide(least, hardware()), strict=True))
        found |= {"bound": max(limits, key=limits.get), "limit": max(limits.values())}
    print(json.dumps(found), flush=True)
