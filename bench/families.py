"""The peers' side of families.lua.

usage: families.py cupy|torch KEY...
It times the work that each key names, and prints the key and the seconds.
"""

from timing import PEER, WANTED, dense, device_time, random, xp

N, SIDE = 2**26, 8192


def square():
    return random((SIDE, SIDE))


def crosswise():
    return square().T


if PEER == "cupy":
    from cupyx.scipy import ndimage, special

    def indices(shape, count):
        return xp.random.randint(0, count, shape, "i8")

    def at(axis, places):
        return (slice(None),) * axis + (places,)

    OPERATIONS = {
        "repeated": xp.repeat,
        "flip": lambda a, axis: xp.flip(a, axis).copy(),
        "windows": lambda a, size, axis: (
            xp.lib.stride_tricks.sliding_window_view(a, size, axis).mean(-1)
        ),
        "take_along": xp.take_along_axis,
        "put": lambda a, i, x, axis=0: a.__setitem__(at(axis, i), x),
        "add_at": lambda a, i, x, axis=0: xp.add.at(a, at(axis, i), x),
        "var": lambda a, axis: a.var(axis, ddof=1),
        "logsumexp": special.logsumexp,
        "softmax": special.softmax,
        "einsum": lambda *given: xp.einsum(*given, optimize=len(given) > 3),
        "cross": lambda a, b, axis: xp.cross(a, b, axis=axis),
        "correlate": lambda a, w: ndimage.correlate(a, w, mode="constant"),
        "asinh": xp.arcsinh,
    }
else:
    F = xp.nn.functional

    def indices(shape, count):
        return xp.randint(0, count, shape, device="cuda")

    def correlate(a, w):
        convolve = getattr(F, f"conv{w.ndim}d")
        return convolve(a[None, None], w[None, None], padding="same")

    OPERATIONS = {
        "repeated": xp.repeat_interleave,
        "pad": lambda a, n, mode: F.pad(a[None], (n,) * 4, mode.replace("edge", "replicate")),
        "meshgrid": lambda *vectors: [dense(g) for g in xp.meshgrid(*vectors, indexing="xy")],
        "flip": lambda a, axis: a.flip(axis),
        "windows": lambda a, size, axis: a.unfold(axis, size, 1).mean(-1),
        "take": lambda a, i, axis: a.index_select(axis, i),
        "take_along": lambda a, i, axis: a.gather(axis, i),
        "put": lambda a, i, x, axis=0: a.index_copy_(axis, i, x),
        "add_at": lambda a, i, x, axis=0: a.index_add_(axis, i, x),
        "cross": lambda a, b, axis: xp.cross(a, b, dim=axis),
        "correlate": correlate,
    }

TABLE, ROWS, HALF = (50257, 768), (65536, 768), (SIDE, SIDE // 2)
HEADS, INSIDE = (8, 12, 1024, 64), (8, 1024, 12, 64)
CASES = {
    "tril.matrix": lambda: [square()],
    "tril.transposed": lambda: [crosswise()],
    "tile.matrix": lambda: [random((SIDE // 4, SIDE // 4)), (4, 4)],
    "repeated.rows": lambda: [random((SIDE // 4, SIDE)), 4, 0],
    "repeated.elements": lambda: [random((SIDE, SIDE // 4)), 4, 1],
    "roll.matrix": lambda: [square(), (3, 5), (0, 1)],
    "roll.transposed": lambda: [crosswise(), 5, 1],
    "pad.constant": lambda: [square(), 3, "constant"],
    "pad.reflect": lambda: [square(), 3, "reflect"],
    "pad.transposed": lambda: [crosswise(), 3, "edge"],
    "stack.first_axis": lambda: [[square(), square()]],
    "stack.last_axis": lambda: [[square(), square(), square()], -1],
    "meshgrid.vectors": lambda: [random(SIDE), random(SIDE)],
    "flip.columns": lambda: [square(), 1],
    "windows.mean_of_8": lambda: [square(), 8, 1],
    "windows.down_columns": lambda: [square(), 8, 0],
    "take.rows": lambda: [random(TABLE), indices((65536,), 50257), 0],
    "take_along.rows": lambda: [square(), indices(HALF, SIDE), 1],
    "take_along.transposed": lambda: [crosswise(), indices(HALF, SIDE), 1],
    "put.many": lambda: [random(N), indices((N // 2,), N), random(N // 2)],
    "put.few": lambda: [random(16), indices((N // 2,), 16), random(N // 2)],
    "put.sparse": lambda: [random(4 * N), indices((N // 16,), 4 * N), random(N // 16)],
    "put.rows": lambda: [random(TABLE), indices((65536,), 50257), random(ROWS)],
    "put.columns": lambda: [square(), indices((SIDE // 2,), SIDE), random(HALF), 1],
    "add_at.many": lambda: [random(N), indices((N // 2,), N), random(N // 2)],
    "add_at.few": lambda: [random(16), indices((N // 8,), 16), random(N // 8)],
    "add_at.few_of_many": lambda: [random(N), indices((N // 8,), 16), random(N // 8)],
    "add_at.rows": lambda: [random(TABLE), indices((65536,), 50257), random(ROWS)],
    "add_at.columns": lambda: [square(), indices((SIDE // 2,), SIDE), random(HALF), 1],
    "bincount.few": lambda: [indices((N,), 16)],
    "bincount.of_10000": lambda: [indices((N,), 10000)],
    "bincount.many": lambda: [indices((N,), 2**22)],
    "bincount.weights": lambda: [indices((N,), 256), random(N)],
    "bincount.spaced": lambda: [indices((N,), 1000)[::2]],
    "var.all": lambda: [square(), None],
    "var.rows": lambda: [square(), 1],
    "var.columns": lambda: [square(), 0],
    "prod.rows": lambda: [square(), 1],
    "count_nonzero.rows": lambda: [square(), 1],
    "diff.rows": lambda: [square()],
    "diff.transposed": lambda: [crosswise()],
    "logsumexp.rows": lambda: [square(), 1],
    "logsumexp.columns": lambda: [square(), 0],
    "softmax.rows": lambda: [square(), 1],
    "softmax.long_rows": lambda: [random((1024, 50257)), 1],
    "softmax.columns": lambda: [square(), 0],
    "einsum.attention": lambda: ["bhid,bhjd->bhij", random(HEADS), random(HEADS)],
    "einsum.heads_inside": lambda: ["bihd,bjhd->bhij", random(INSIDE), random(INSIDE)],
    "einsum.dots": lambda: ["ij,ij->i", square(), square()],
    "einsum.chain": lambda: ["ij,jk,k->i", square(), square(), random(SIDE)],
    "tensordot.two_axes": lambda: [random((4096, 64, 64)), random((64, 64, 4096))],
    "tensordot.crossed": lambda: [random((64, 4096, 64)), random((64, 64, 4096)), ([0, 2], [1, 0])],
    "outer.vectors": lambda: [random(SIDE), random(SIDE)],
    "cross.rows": lambda: [random((N // 4, 3)), random((N // 4, 3)), 1],
    "cross.columns": lambda: [random((3, N // 4)), random((3, N // 4)), 0],
    "correlate.3x3": lambda: [square(), random((3, 3))],
    "correlate.11x11": lambda: [random((SIDE // 2, SIDE // 2)), random((11, 11))],
    "correlate.transposed": lambda: [crosswise(), random((5, 5))],
    "correlate.vector": lambda: [random(N), random(15)],
    "correlate.3x3x3": lambda: [random((256, 256, 256)), random((3, 3, 3))],
    "asinh.matrix": lambda: [square()],
    "logaddexp.transposed": lambda: [square(), crosswise()],
}

for key in WANTED:
    name, arguments = key.split(".")[0], CASES[key]()
    operation = OPERATIONS.get(name) or getattr(xp, name)
    device_time(key, lambda: operation(*arguments))
