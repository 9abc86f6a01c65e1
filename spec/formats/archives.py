"""Python's half of archive_spec.lua: archives.py VERB FOLDER.

A verb that writes prints the names of its files, and then a line for each of
their arrays: its name, dtype, row-major bytes and shape. One that checks wants
each file saved again with "out-" before its name.
"""
import io
import itertools
import sys
import types
import zipfile

import numpy as np

DTYPES = dict(bool="?", i8="i1", u8="u1", i16="i2", u16="u2", i32="i4", u32="u4",
              i64="i8", u64="u8", f16="f2", f32="f4", f64="f8")
SHAPES = [(), (0,), (5,), (3, 4), (2, 0, 3), (2, 1) * 4]
NAMES = ["../é€𝄞", 'a"\\\t', "x.npy", "data.pkl", ""]
METADATA = {"format": "pt", 'é\n"': "\0𝄞\\"}


def make_arrays(dtypes):
    random, arrays = np.random.default_rng(1), {}
    names = itertools.chain(NAMES, map(str, itertools.count()))
    for (word, code), shape, name in (
            (*case, next(names)) for case in itertools.product(dtypes.items(), SHAPES)):
        size = int(np.prod(shape)) * np.dtype(code).itemsize
        bits = random.integers(2 if word == "bool" else 256, size=size, dtype="u1")
        arrays[name] = bits.view(code).reshape(shape)
    return arrays


def show(files, dtypes):
    print(*files)
    words = {np.dtype(code): word for word, code in dtypes.items()}
    for name, a in make_arrays(dtypes).items():
        print(f"{name}|{words[a.dtype]} :{a.tobytes().hex()}", *a.shape)


def assert_same(got, want):
    assert sorted(got) == sorted(want)
    for name, a in want.items():
        b = got[name]
        assert (b.dtype, b.shape, b.tobytes()) == (a.dtype, a.shape, a.tobytes()), name


def write_zip(file, arrays, method, extras=()):
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.comment = b"Even PK\5\6 may come in the comment of an archive."
        for name, data in extras:
            archive.writestr(name, data)
        for name, a in arrays.items():
            with archive.open(name + ".npy", "w") as member:
                np.lib.format.write_array(member, a)


def write_npz(folder):
    arrays = make_arrays(DTYPES)
    awkward = {name: a.byteswap().view(a.dtype.newbyteorder(">")).copy("F")
               for name, a in arrays.items()}
    np.savez(f"{folder}/stored.npz", **arrays)
    np.savez_compressed(f"{folder}/deflated.npz", **arrays)
    np.savez(f"{folder}/awkward.npz", **awkward)
    np.savez_compressed(f"{folder}/awkward-deflated.npz", **awkward)
    extras = [("README", "text"), ("folder/", ""), ("__MACOSX/._1.npy", "\0\5")]
    write_zip(f"{folder}/by-hand.NPZ", arrays, zipfile.ZIP_DEFLATED, extras)
    with open(f"{folder}/piped.npz", "wb") as file:  # The sizes follow the data.
        pipe = types.SimpleNamespace(write=file.write, flush=file.flush)
        write_zip(pipe, arrays, zipfile.ZIP_DEFLATED)
    np.savez(f"{folder}/none.npz")
    np.savez(f"{folder}/mixed.npz", a=np.ones(2), text=np.array("ab"), other=np.array({}))
    write_zip(f"{folder}/bzip2.npz", arrays, zipfile.ZIP_BZIP2)
    write_zip(f"{folder}/text.zip", {}, zipfile.ZIP_STORED, extras)
    write_zip(f"{folder}/torch.pt", {}, zipfile.ZIP_STORED, [("torch/data.pkl", "")])
    zipfile.ZIP64_LIMIT = 0  # Python then writes what it would past 2 GiB.
    np.savez(f"{folder}/zip64.npz", **arrays)
    show(["stored.npz", "deflated.npz", "awkward.npz", "awkward-deflated.npz",
          "by-hand.NPZ", "piped.npz", "zip64.npz"], DTYPES)


def check_npz(folder):
    for name in "stored.npz", "deflated.npz":
        with zipfile.ZipFile(f"{folder}/out-{name}") as archive:
            methods = {member.compress_type for member in archive.infolist()}
        assert methods == {zipfile.ZIP_STORED if name == "stored.npz" else zipfile.ZIP_DEFLATED}
        assert_same(np.load(f"{folder}/out-{name}"), make_arrays(DTYPES))
    assert not np.load(f"{folder}/out-none.npz").files


def with_bf16():
    import ml_dtypes
    return dict(DTYPES, bf16=ml_dtypes.bfloat16)


def write_safetensors(folder):
    from safetensors.numpy import save_file
    save_file(make_arrays(with_bf16()), f"{folder}/a.safetensors", METADATA)
    show(["a.safetensors"], with_bf16())


def check_safetensors(folder):
    from safetensors import safe_open
    want = make_arrays(with_bf16())
    with safe_open(f"{folder}/out-a.safetensors", "numpy") as file:
        assert file.metadata() == METADATA
        assert_same({name: file.get_tensor(name) for name in file.keys()}, want)


sys.stdout = io.TextIOWrapper(sys.stdout.buffer, "utf-8")
globals()[sys.argv[1]](sys.argv[2])
