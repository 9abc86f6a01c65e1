"""Prints what NumPy 2 gives for the order of edge values, as calls_cases.py does."""

import numpy as np

from calls_cases import show
from numpy_cases import F32, edges, is_float

LONG = 4200  # Rows of this length are not sorted in one block.


def ordering(a):
    """A stable descending order is the reverse of that of the reversed elements."""
    up = np.argsort(a, kind="stable")
    down = len(a) - 1 - np.argsort(a[::-1], kind="stable")[::-1]
    show("sort", [a, dict(descending=True)], a[down])
    show("argsort", [a, dict(descending=True)], down + 1)
    k = len(a) // 3
    show("topk", [a, k], a[down[:k]], down[:k] + 1)
    show("topk", [a, k, dict(largest=False)], a[up[:k]], up[:k] + 1)


def quantiles(a):
    """DIFFERENCE: along an axis, the quantiles of integers are f32."""
    dtype, wide, shares = a.dtype if is_float(a) else F32, a.astype("f8"), [0, 0.3, 1]
    show("median", [a, 1], np.median(wide).astype(dtype))
    show("quantile", [a, shares, 1], np.quantile(wide, shares).astype(dtype))


def selection(a):
    twice, everything = np.tile(a, 2), dict(indices=True, inverse=True, counts=True)
    _, first, inverse, counts = np.unique(twice, True, True, True)
    show("unique", [twice, everything], twice[first], first + 1, inverse + 1, counts)
    for side in ("left", "right"):
        table = np.sort(twice)
        show("searchsorted", [table, a, side], np.searchsorted(table, a, side) + 1)


for name in "bool i8 u32 i64 u64 f16 f32 f64".split():
    a = edges(name)
    if is_float(a):
        a = np.append(a, -a[-1])  # a NaN with its sign bit set
    selection(a)
    for size in [2 * len(a)] + [LONG] * (name in ("i8", "f16", "f32")):
        ordering(np.resize(a, size))
        quantiles(np.resize(a, size + 1))
        if is_float(a):
            quantiles(np.resize(a[np.isfinite(a)], size))
    pieces = [a[2:7], a[[3, 9, 11]], a[[8, 12, 0]], a[[4, -1]]] if is_float(a) else [a[1:], a]
    for piece in pieces:
        show("cumprod", [piece], np.cumprod(piece))
