"""Writes the cases that spec/support/cases.lua runs, one on each line.

A case is a Lua expression, its arrays by name, and what NumPy gives for it.
"""

import numpy as np

NAMES = dict(
    bool="bool", int8="i8", uint8="u8", int32="i32", int64="i64", float16="f16",
    float32="f32", float64="f64", complex64="c64", complex128="c128",
)  # fmt: skip
DTYPES = {name: np.dtype(numpy) for numpy, name in NAMES.items()}

rng = np.random.default_rng(20270101)


def normal(shape, name):
    x = rng.standard_normal(shape)
    if name[0] == "c":
        x = x + 1j * rng.standard_normal(shape)
    return np.asarray(x if name[0] in "cf" else 8 * x).astype(DTYPES[name])


def wide(x):
    """Gives an array in double precision, in which the references are computed."""
    return np.asarray(x, np.result_type(x, np.float64))


def lua(x):
    x = np.asarray(x)
    shape = ", ".join(map(str, x.shape))
    return f'array("{x.tobytes().hex()}", "{NAMES[x.dtype.name]}", {{{shape}}})'


def case(expression, want, dtype=None, units=0, of_largest=False, **arrays):
    """The error may be so many times eps, of each element or of the largest."""
    want = np.asarray(want).astype(DTYPES[dtype]) if dtype else want
    named = ", ".join(f"{name} = {lua(a)}" for name, a in arrays.items())
    flag = str(of_largest).lower()
    print(f"case([=[{expression}]=], {{{named}}}, {lua(want)}, {units}, {flag})")
