"""Prints a Lua chunk with what NumPy 2 gives at the edges, for calls_spec.lua.

Each line has an operation's name, its arguments and its results.
"""

import itertools

import numpy as np

from numpy_cases import DTYPES, NAME_OF, edges, is_float


def lua(x):
    if isinstance(x, dict):
        return "{%s}" % ", ".join(f"{key} = {lua(value)}" for key, value in x.items())
    if isinstance(x, (list, tuple)):
        return "{%s}" % ", ".join(map(lua, x))
    if isinstance(x, (np.ndarray, np.generic)):
        return f'array("{x.tobytes().hex()}", "{NAME_OF[x.dtype]}", {lua(x.shape)})'
    return repr(x) if isinstance(x, str) else repr(x).lower()


def show(name, arguments, *results):
    print(f'case("{name}", {lua(arguments)}, {lua(results)})')


def arranging(a):
    """The array has two axes, either of which may be empty."""
    show("flip", [a], np.flip(a))
    show("squeeze", [a], a.squeeze())
    show("stack", [[a, a], -1], np.stack([a, a], -1))
    show("broadcast_to", [a, (0, *a.shape)], np.broadcast_to(a, (0, *a.shape)))
    for k in (-9, -1, 0, 2, 9):
        for name in ("tril", "triu", "diagonal"):
            show(name, [a, k], getattr(np, name)(a, k))
        show("roll", [a, k], np.roll(a, k))
    show("roll", [a, 1, [1, 2]], np.roll(a, 1, (0, 1)))
    for counts in (0, 2, (2, 1, 3)):
        show("tile", [a, counts], np.tile(a, counts))
    show("repeated", [a, 2], np.repeat(a, 2))
    show("repeated", [a, list(range(len(a))), 1], np.repeat(a, np.arange(len(a)), 0))
    for mode in ["constant"] + ["edge", "wrap", "reflect"] * (a.size > 0):
        for widths in (0, [[0, 1], [11, 8]]):
            show("pad", [a, widths, mode], np.pad(a, widths, mode))
    for n in (0, 1, 9):
        show("diff", [a, dict(n=n)], np.diff(a, n))
    show("diff", [a, dict(axis=1, prepend=a, append=a)], np.diff(a, 1, 0, a, a))
    show("count_nonzero", [a, 1], np.count_nonzero(a, 0))
    vectors = [a.ravel()[:count] for count in (2, 3, 1)]
    show("meshgrid", vectors, *np.meshgrid(*vectors))
    show("outer", [a, a[:1]], np.outer(a, a[:1]))


def scattering(a):
    places = np.array([1, 0, 1, 1, len(a) - 1])
    values = np.resize(a[::-1], 5)
    put, added = a.copy(), a.copy()
    put[places] = values
    show("put", [a, places + 1, values], put)
    show("take_along", [a[None], places[:, None] + 1], np.take_along_axis(a[None], places[:, None], -1))
    if not is_float(a):  # A sum of floats depends on its order.
        np.add.at(added, places, values)
        show("add_at", [a, places + 1, values], added)
    show("bincount", [places + 1], np.bincount(places))
    show("bincount", [places[:0]], np.bincount(places[:0]))


def moments(name):
    a = edges(name)
    for row in (a[:0], a[2:3], a[2:7], a[[4, 8]], a[[17, 17]], a[[17, 3]], a[[8, 17]], a[[3, -1]]):
        for ddof in (0, 1, 5):
            show("var", [row, 1, dict(ddof=ddof)], row.astype("f8").var(ddof=ddof).astype(a.dtype))
        wide = row.astype("f8")
        show("logsumexp", [row, 1], np.logaddexp.reduce(wide).astype(a.dtype))
        powers = np.exp(wide - wide.max(initial=-np.inf))
        show("softmax", [row], (powers / powers.sum()).astype(a.dtype))


def elements(name):
    """DIFFERENCE: a negative count of a shift is an error, and a NaN has no sure sign."""
    a = edges(name)
    x, y = (grid.ravel() for grid in np.meshgrid(a, a))
    show("signbit", [a[a == a]], np.signbit(a[a == a]))
    if not is_float(a):
        y = np.resize(np.array([0, 1, 7, 8, 31, 32, 63, 64, 127, 5, 33], a.dtype), len(x))
        show("bitwise_left_shift", [x, y], np.left_shift(x, y))
        show("bitwise_right_shift", [x, y], np.right_shift(x, y))
        return
    near = np.concatenate([a, 1 + np.logspace(-7, 9, 40), 1 - np.logspace(-7, 0, 40)], dtype=a.dtype)
    for word in ("square", "reciprocal"):
        show(word, [near], getattr(np, word)(near))
    for word in ("asinh", "acosh", "atanh"):
        show(word, [near], getattr(np, word)(near.astype(np.longdouble)).astype(a.dtype))
    show("logaddexp", [x, y], np.logaddexp(x.astype("f8"), y).astype(a.dtype))
    show("copysign", [x[y == y], y[y == y]], np.copysign(x, y)[y == y])
    show("nextafter", [x[x != y], y[x != y]], np.nextafter(x, y)[x != y])


def products():
    cube = np.arange(-9.0, 18).reshape(3, 3, 3)
    for text, *arrays in [
        ("iii", cube),
        ("jii->ij", cube),
        ("kBa", cube),
        ("...i,...i", cube, cube[0, :1]),
        ("i...j, j... -> ...i", cube, cube),
        ("ij,jk", cube[0, :, :1], cube[1]),
        (",i", np.float64(2), cube[0, 0]),
        ("ij,jk", cube[0, :, :0], cube[0, :0]),
        ("ij,jk,kl->li", *(cube > 0)),
        ("ij->i", cube[0] > -5),
        ("ij->", 50 * cube[2].astype("i1")),
    ]:
        show("einsum", [text, *arrays], np.einsum(text, *arrays))
    show("tensordot", [cube[:, :0], cube[:0], 2], np.tensordot(cube[:, :0], cube[:0]))
    show("cross", [cube, cube[0, 0]], np.cross(cube, cube[0, 0]))
    signal = np.array([1, np.inf, 2, 3, 4, np.nan, 5, 6])
    for weights, mode in itertools.product((signal[2:4], np.array([1.0, 0, -2])), ("valid", "same")):
        ours = mode.replace("same", "constant")
        show("correlate", [signal, weights, ours], np.correlate(signal, weights, mode))


def facts():
    for a, b in itertools.product(DTYPES, DTYPES):
        if b != "f32" or DTYPES[a].itemsize < 4 or a[0] == "f":
            show("can_cast", [a, b], bool(np.can_cast(DTYPES[a], DTYPES[b])))
    for name in "f16 f32 f64".split():
        info = np.finfo(DTYPES[name])
        keys = "eps max min smallest_normal".split()
        fields = {key: float(getattr(info, key)) for key in keys}
        show("finfo", [name], dict(dtype=name, bits=info.bits, **fields))


if __name__ == "__main__":
    for name in "bool i8 u64 f16 f32".split():
        shapes = [(2, 3), (0, 3), (2, 0), (1, 1)] if name == "f32" else [(3, 4)]
        for shape in shapes:
            arranging(np.resize(edges(name)[::-1], shape))
        scattering(edges(name))
    for name in "f16 f32 f64".split():
        moments(name)
    for name in "bool i8 u16 i32 u32 i64 u64 f16 f32 f64".split():
        elements(name)
    products()
    facts()
