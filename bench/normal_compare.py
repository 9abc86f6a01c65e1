"""The peers' side of normal_compare.lua.

usage: normal_compare.py cupy|torch KEY...
It times the work that each key names, and prints the key and the seconds.
"""

from timing import FLOATS, PEER, WANTED, dense, device_time, random, xp

SIDE = 16384
SHAPE = (SIDE, SIDE)


def normal(dtype):
    shape = (SIDE, SIDE // 2) if dtype == "f64" else SHAPE
    if PEER == "torch":
        return lambda: xp.randn(shape, dtype=FLOATS[dtype], device="cuda")
    # This generator is CuPy's faster one. It makes no 16-bit numbers by itself.
    drawn, generator = "f8" if dtype == "f64" else "f4", xp.random.RandomState()
    return lambda: generator.standard_normal(shape, drawn).astype(FLOATS[dtype], copy=False)


def compare(case):
    """Counts the mismatches, and finds the place of the worst."""
    want = random(SHAPE)
    if case.startswith("few"):
        got = dense(want.T).T if case.endswith("transposed") else want + 0
        for k in range(1, 11):
            got[1500 * k - 1, 1400 * k - 1] = 1 + k
    else:
        got = want + 1 if case == "all_wrong" else random(SHAPE)

    def work():
        error = abs(got - want)
        wrong = error > 1e-8 + 1e-5 * abs(want)
        return int(xp.count_nonzero(wrong)), int(error.argmax())

    return work


for key in WANTED:
    name, case = key.split(".")
    if name == "compare":
        device_time(key, compare(case))
    elif case in FLOATS:
        device_time(key, normal(case))
