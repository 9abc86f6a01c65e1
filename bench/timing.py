"""What the scripts that time single operations of CuPy and PyTorch share.

Their arguments are cupy or torch, and then the keys of the work to time.
"""

import importlib
import statistics
import sys

PEER, *WANTED = sys.argv[1:]
xp = importlib.import_module(PEER)

if PEER == "cupy":
    Event, wait = xp.cuda.Event, xp.cuda.runtime.deviceSynchronize
    elapsed = xp.cuda.get_elapsed_time
    dense = xp.ascontiguousarray
    FLOATS = {"f16": "f2", "f32": "f4", "f64": "f8"}

    def random(size, dtype="f32"):
        drawn = xp.random.default_rng().random(size, "f8" if dtype == "f64" else "f4")
        return drawn.astype(FLOATS[dtype], copy=False)
else:
    wait, elapsed = xp.cuda.synchronize, xp.cuda.Event.elapsed_time
    dense = xp.Tensor.contiguous
    FLOATS = {"f16": xp.half, "bf16": xp.bfloat16, "f32": xp.float, "f64": xp.double}

    def Event():
        return xp.cuda.Event(enable_timing=True)

    def random(size, dtype="f32"):
        return xp.rand(size, dtype=FLOATS[dtype], device="cuda")


def seconds(work):
    """Follows the method of measure.lua, as a lasting load slows the card."""

    def median(runs):
        events = [Event() for _ in range(runs + 1)]
        events[0].record()
        for event in events[1:]:
            work()
            event.record()
        wait()
        return statistics.median(map(elapsed, events, events[1:])) / 1e3

    work()
    runs = max(3, min(101, int(0.05 / median(1))))
    rounds = [median(runs) for _ in range(4)]
    return statistics.median(rounds[1:])


def device_time(key, work, prefix=""):
    if key in WANTED:
        print(prefix + key, seconds(work))
