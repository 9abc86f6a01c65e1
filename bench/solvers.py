"""CuPy's and PyTorch's side of solvers.lua. Each key ends with its dtype."""

import statistics
import time

from timing import PEER, WANTED, device_time, random, wait, xp

SIDE = 2048
PARTS = {"c64": "f32", "c128": "f64"}


def draw(shape, dtype):
    if dtype not in PARTS:
        return random(shape, dtype)
    return random(shape, PARTS[dtype]) + 1j * random(shape, PARTS[dtype])


def eye(n, like):
    return xp.eye(n, dtype=like.dtype, **({"device": "cuda"} if PEER == "torch" else {}))


def definite(dtype):
    a = draw((SIDE, SIDE), dtype)
    return (a + a.T + SIDE * eye(SIDE, a),)


def small_systems(dtype):
    a = draw((10**6, 3, 3), dtype)
    return a + 3 * eye(3, a), draw((10**6, 3, 1), dtype)


CASES = {
    "fft.2^24": lambda dtype: (draw(2**24, dtype),),
    "ifft.2^24": lambda dtype: (draw(2**24, dtype),),
    "fftn.4096x4096": lambda dtype: (draw((4096, 4096), dtype),),
    "fftn.256^3": lambda dtype: (draw((256, 256, 256), dtype),),
    "fft.65536_rows_of_1000": lambda dtype: (draw((65536, 1000), dtype),),
    "rfftn.4096x4096": lambda dtype: (draw((4096, 4096), dtype),),
    "irfftn.4096x4096": lambda _: (draw((4096, 2049), "c64"),),
    "solve.2048": lambda dtype: (draw((SIDE, SIDE), dtype), draw(SIDE, dtype)),
    "cholesky.2048": definite,
    "eigh.2048": definite,
    "svd.2048": lambda dtype: (draw((SIDE, SIDE), dtype),),
    "solve.a_million_3x3": small_systems,
}


def small(calls=2000):
    x, times = draw(1024, "c64"), []
    for _ in range(10):
        start = time.perf_counter()
        for _ in range(calls):
            xp.fft.fft(x)
        wait()
        times.append((time.perf_counter() - start) / calls)
    print("small", statistics.median(times[1:]))


for key in WANTED:
    if key == "small":
        small()
        continue
    case, _, dtype = key.rpartition("_")
    name, arguments = key.partition(".")[0], CASES[case](dtype)
    operation = getattr(xp.fft if "fft" in name else xp.linalg, name)
    device_time(key, lambda: operation(*arguments))
