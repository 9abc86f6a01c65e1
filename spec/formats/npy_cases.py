"""NumPy's half of npy_spec.lua: npy_cases.py write|check FOLDER.

`write` makes a file for each case, and prints its name, dtype, row-major bytes
and shape. `check` wants each one saved again, as NAME.out.
"""
import itertools
import sys

import numpy as np

DTYPES = dict(bool="b1", i8="i1", u8="u1", i16="i2", u16="u2", i32="i4", u32="u4",
              i64="i8", u64="u8", f16="f2", f32="f4", f64="f8", c64="c8", c128="c16")
SHAPES = [(), (0,), (5,), (3, 4), (1, 4), (2, 0, 3), (2, 3, 4), (2, 1) * 4]


def cases():
    random = np.random.default_rng(1)
    versions = itertools.cycle([(1, 0), (2, 0), (3, 0)])
    for name, shape, end, order in itertools.product(DTYPES, SHAPES, "<>", "CF"):
        dtype = np.dtype(DTYPES[name])
        size = int(np.prod(shape)) * dtype.itemsize
        bits = random.integers(2 if name == "bool" else 256, size=size, dtype="u1")
        a = bits.view(dtype).reshape(shape)
        stored = a.byteswap() if end == ">" else a
        yield name, a, stored.view(dtype.newbyteorder(end)).copy(order), next(versions)


def write(folder):
    for i, (name, a, stored, version) in enumerate(cases()):
        with open(f"{folder}/{i}.npy", "wb") as file:
            np.lib.format.write_array(file, stored, version)
        print(f"{i}.npy {name} :{a.tobytes().hex()}", *a.shape)
    refused = dict(
        object=np.array([{}, 1], object), complex=np.ones(2, np.clongdouble),
        structured=np.zeros(2, [("é€", "i4"), ("y", "f8")]),
        text=np.array(["ab"]), bytes=np.array([b"ab"]), raw=np.zeros(2, "V2"),
        dates=np.zeros(2, "M8[ns]"), deep=np.zeros((1,) * 9))
    for name, a in refused.items():
        np.save(f"{folder}/{name}.npy", a)
    np.savez(f"{folder}/archive.npz", a=np.ones(2))


def check(folder):
    for i, (_, a, _, _) in enumerate(cases()):
        b = np.load(f"{folder}/{i}.npy.out", allow_pickle=False)
        assert (b.dtype, b.shape, b.tobytes()) == (a.dtype, a.shape, a.tobytes()), i
    print(i + 1)


{"write": write, "check": check}[sys.argv[1]](sys.argv[2])
