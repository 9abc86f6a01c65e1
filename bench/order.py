"""The peers' side of order.lua.

usage: order.py cupy|torch KEY...
It times the work that each key names, and prints the key and the seconds.
"""

from timing import PEER, WANTED, device_time, random, xp

N, SIDE, QUARTILES = 2**26, 8192, [0.25, 0.5, 0.75]

if PEER == "cupy":

    def topk(a, k):
        indices = xp.argpartition(a, -k)[..., -k:]
        order = xp.take_along_axis(a, indices, -1).argsort()[..., ::-1]
        indices = xp.take_along_axis(indices, order, -1)
        return xp.take_along_axis(a, indices, -1), indices

    def sort_down(a):
        return xp.sort(a)[..., ::-1]

    def argsort_down(a):
        return xp.argsort(-a)

    def integers(size, count):
        return xp.random.randint(0, count, size, "i4")

    ascending, quartiles = xp.sort, xp.asarray(QUARTILES)
else:
    topk, quartiles = xp.topk, xp.tensor(QUARTILES, device="cuda")

    def sort_down(a):
        return xp.sort(a, descending=True, stable=True)

    def argsort_down(a):
        return xp.argsort(a, descending=True, stable=True)

    def integers(size, count):
        return xp.randint(count, (size,), dtype=xp.int32, device="cuda")

    def ascending(a):
        return a.sort().values


def mask(shape, share):
    return random(shape) < share


def near_one(shape):
    return 0.999 + 0.002 * random(shape)


def crosswise():
    return random((SIDE, SIDE)).T


def with_values(a, chosen):
    return a, chosen, a[chosen] + 1


def unique(a, inverse=False, counts=False):
    return xp.unique(a, return_inverse=inverse, return_counts=counts)


# PyTorch's median gives the lower of the two middle elements, which is less work.
OPERATIONS = {
    "topk": topk,
    "sort": sort_down,
    "argsort": argsort_down,
    "read": lambda a, chosen: a[chosen],
    "write": lambda a, chosen, x: a.__setitem__(chosen, x),
    "unique": unique,
}

CASES = {
    "topk.vector": lambda: (random(N), 100),
    "topk.long_rows": lambda: (random((256, 50257)), 50),
    "topk.one_row": lambda: (random(50257), 50),
    "topk.rows_of_1000": lambda: (random((65536, 1000)), 16),
    "topk.rows_of_64": lambda: (random((N // 64, 64)), 8),
    "topk.transposed": lambda: (crosswise(), 16),
    "median.vector": lambda: (random(N),),
    "median.long_rows": lambda: (random((SIDE, SIDE)), 1),
    "median.rows_of_1000": lambda: (random((65536, 1000)), 1),
    "median.transposed": lambda: (crosswise(), 1),
    "quantile.vector": lambda: (random(N // 4), quartiles),
    "quantile.columns": lambda: (random((N // 64, 16)), quartiles, 0),
    "searchsorted.in_1000": lambda: (ascending(random(1000)), random(N)),
    "searchsorted.in_2^24": lambda: (ascending(random(N // 4)), random(N // 4)),
    "searchsorted.transposed": lambda: (ascending(random(2**20)), crosswise()),
    "sort.descending": lambda: (random(N),),
    "sort.descending_rows": lambda: (random((65536, 1000)),),
    "sort.descending_transposed": lambda: (crosswise(),),
    "argsort.descending": lambda: (random(N),),
    "cumprod.vector": lambda: (near_one(4 * N), 0),
    "cumprod.odd_rows": lambda: (near_one((16381, 16383)), 1),
    "cumprod.columns": lambda: (near_one((16381, 16383)), 0),
    "read.mask_of_half": lambda: (random(N), mask(N, 0.5)),
    "read.mask_of_few": lambda: (random(N), mask(N, 0.01)),
    "read.mask_of_rows": lambda: (random((N // 64, 64)), mask(N // 64, 0.5)),
    "read.mask_transposed": lambda: (crosswise(), mask((SIDE, SIDE), 0.5)),
    "write.mask_number": lambda: (random(N), mask(N, 0.5), 0),
    "write.mask_of_half": lambda: with_values(random(N), mask(N, 0.5)),
    "write.mask_of_rows": lambda: with_values(random((N // 64, 64)), mask(N // 64, 0.5)),
    "write.mask_transposed": lambda: with_values(crosswise(), mask((SIDE, SIDE), 0.5)),
    "nonzero.half": lambda: (mask(N, 0.5),),
    "nonzero.few": lambda: (mask(N, 0.01),),
    "nonzero.matrix": lambda: (xp.floor(2 * random((SIDE, SIDE))),),
    "nonzero.transposed": lambda: (mask((SIDE, SIDE), 0.5).T,),
    "unique.many": lambda: (random(N),),
    "unique.counts_of_few": lambda: (integers(N, 1000), False, True),
    "unique.inverse": lambda: (random(N), True),
    "unique.transposed": lambda: (crosswise(),),
}

for key in WANTED:
    name, arguments = key.partition(".")[0], CASES[key]()
    operation = OPERATIONS.get(name) or getattr(xp, name)
    device_time(key, lambda: operation(*arguments))
