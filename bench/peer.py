"""CuPy's side of the benchmarks: peer.py JOB, which is first_result, launch
or transfer BYTES.

All but the first print a line of "name seconds" for each figure.
"""

import statistics
import sys
import time

import cupy
import numpy


def median_time(work, runs):
    """Times work() after a warm-up. Its result is dropped off the clock."""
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
    host = numpy.arange(1, 1001, dtype="f4")
    a, b, c = cupy.asarray(host), cupy.asarray(2 * host), cupy.empty(1000, "f4")
    return add, (a, b, c, numpy.uint64(1000)), 3 * host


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

    print("launch", median_time(batch, 201) / 500)


def transfer(size):
    host = numpy.frombuffer(bytes(range(1, 129)) * (int(size) // 128), "u1")
    array = cupy.asarray(host)

    def upload():
        result = cupy.asarray(host)
        cupy.cuda.runtime.deviceSynchronize()
        return result

    print("upload", median_time(upload, 7))
    print("get", median_time(array.get, 7))
    print("tobytes", median_time(array.tobytes, 3))


JOBS = {job.__name__: job for job in (first_result, launch, transfer)}
JOBS[sys.argv[1]](*sys.argv[2:])
