"""CuPy's side of launches.lua and transfers.lua.

usage: peer.py first_result | launch | transfer asarray|get|tobytes BYTES
The last two print the name of a figure and its seconds.
"""

import statistics
import sys
import time

import cupy
import numpy


def median_time(work, runs):
    """Times work() after a warm-up. Freeing its result is not timed."""
    times = []
    for _ in range(runs + 1):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
        del result
        cupy.cuda.runtime.deviceSynchronize()
    return statistics.median(times[1:])


def vector_add():
    add = cupy.RawModule(path="ptx/vector.ptx").get_function("add_vector")
    data = numpy.arange(1, 1001, dtype="f4")
    a, b, c = cupy.asarray(data), cupy.asarray(2 * data), cupy.empty(1000, "f4")
    return add, (a, b, c, numpy.uint64(1000)), 3 * data


def first_result():
    add, args, want = vector_add()
    add((4,), (256,), args)
    assert (args[2].get() == want).all()
    print("verified", flush=True)


def launch():
    add, args, _ = vector_add()

    def batch():
        for _ in range(500):
            add((4,), (256,), args)

    print("batch", median_time(batch, 201))


def transfer(way, size):
    data = numpy.frombuffer(bytes(range(1, 129)) * (int(size) // 128), "u1")
    array = cupy.asarray(data)

    def upload():
        result = cupy.asarray(data)
        cupy.cuda.runtime.deviceSynchronize()
        return result

    ways = {"asarray": (upload, 7), "get": (array.get, 7), "tobytes": (array.tobytes, 3)}
    print(way, median_time(*ways[way]))


JOBS = {job.__name__: job for job in (first_result, launch, transfer)}
JOBS[sys.argv[1]](*sys.argv[2:])
