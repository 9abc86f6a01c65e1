"""Prints what NumPy 2 gives for the functions of cg.fft, for fourier_spec.lua."""

import sys

import numpy as np

from cases import case, normal, rng, wide

NORMS = ("backward", "ortho", "forward")


def listed(items):
    return "{%s}" % ", ".join(map(str, items))


def transform(word, a, **options):
    """The options are NumPy's, whose axes count from 0."""
    try:
        want = getattr(np.fft, word)(wide(a), **options)
    except (ValueError, IndexError):
        return
    fields = dict(options, norm=repr(options.get("norm", "backward")))
    if "axis" in options:
        fields["axis"] += 1
    if "axes" in options:
        fields["axes"] = listed(axis + 1 for axis in options["axes"])
    if "s" in options:
        fields["s"] = listed(options["s"])
    is_double = a.dtype.name in ("float64", "complex128", "int32", "int64")
    name = (("f32", "f64"), ("c64", "c128"))[want.dtype.kind == "c"][is_double]
    text = listed(f"{key} = {value}" for key, value in fields.items())
    case(f"cg.fft.{word}(a, {text})", want, name, 24, True, a=a)


def operand(word, shape):
    is_real = word.startswith("rfft") or word == "ihfft" or rng.random() < 0.2
    return normal(shape, rng.choice(["f32", "f64"] if is_real else ["c64", "c128"]))


def lines():
    for word in "fft ifft rfft irfft hfft ihfft".split():
        for n in (1, 2, 3, 8, 13, 30, 127, 131, 256, 1009):
            transform(word, operand(word, n))
        for shape in ((3, 7), (4, 6), (5, 1), (0, 4), (2, 5, 4), (3, 2, 1, 2)):
            for axis in range(len(shape)):
                transform(word, operand(word, shape), axis=axis, norm=str(rng.choice(NORMS)))
        for n in (1, 4, 5, 16):
            transform(word, operand(word, (3, 6)), n=n)
            transform(word, operand(word, (6, 3)), n=n, axis=0, norm="ortho")
    for name in "bool u8 i32 i64 f16".split():
        transform("fft", normal(12, name))
        transform("rfft", normal((2, 9), name))
    transform("fft", normal(0, "c64"), n=4)


def grids():
    for word in "fftn ifftn rfftn irfftn".split():
        shapes = [(9,), (4, 6), (7, 5), (1, 1), (4, 2), (6, 4, 8), (3, 1, 5), (2, 3, 4, 5)]
        for shape in shapes + [(2, 3, 2, 2, 3, 2, 4)]:
            transform(word, operand(word, shape), norm=str(rng.choice(NORMS)))
        for _ in range(24):
            shape = rng.integers(1, 8, rng.integers(2, 6)).tolist()
            axes = rng.permutation(len(shape))[: rng.integers(1, len(shape) + 1)].tolist()
            options = dict(axes=axes, norm=str(rng.choice(NORMS)))
            if rng.random() < 0.5:
                options["s"] = rng.integers(1, 9, len(axes)).tolist()
            transform(word, operand(word, shape), **options)
        transform(word, operand(word, (0, 4, 4)), axes=[1, 2])
    a = normal((3, 4, 5), "c64")
    case("cg.fft.fftn(a, {6, -1})", np.fft.fftn(a, (6, 5), (1, 2)), "c64", 24, True, a=a)
    case("cg.fft.fftn(a, {axes = {}})", a, a=a)


def views():
    a, x = normal(40, "c64"), normal(41, "f32")
    close = dict(dtype="c64", units=24, of_largest=True, a=a, x=x)
    windows = np.lib.stride_tricks.sliding_window_view
    case("cg.fft.fft(a:windows(16))", np.fft.fft(windows(a, 16)), **close)
    case("cg.fft.rfft(x:windows(16))", np.fft.rfft(windows(x, 16)), **close)
    case("cg.fft.fft(a:broadcast_to{3, 40})", np.fft.fft([a] * 3), **close)
    case("cg.fft.fft(a:broadcast_to{3, 40}, {axis = 1})", np.fft.fft([a] * 3, axis=0), **close)
    case("cg.fft.rfft(x:narrow(1, 2, 41))", np.fft.rfft(x[1:]), **close)
    case("cg.fft.rfft(a:imag())", np.fft.rfft(a.imag), **close)
    case("cg.fft.fft(a:narrow(1, 2, 33))", np.fft.fft(a[1:33]), **close)
    case("cg.fft.fft(a:reshape{5, 8}:transpose())", np.fft.fft(a.reshape(5, 8).T), **close)
    case("cg.fft.fftn(a:reshape{5, 8}:transpose())", np.fft.fftn(a.reshape(5, 8).T), **close)
    case("cg.fft.ifft(cg.fft.fft(a * 2) / 2) + 1", a + 1, **close)
    case("cg.fft.irfft(cg.fft.rfft(x), 41)", x, units=24, of_largest=True, x=x)
    for n in (1, 2, 7, 8):
        for word in ("fftfreq", "rfftfreq"):
            case(f"cg.fft.{word}({n})", getattr(np.fft, word)(n), "f32", 1)
            want = getattr(np.fft, word)(n, 0.1)
            case(f"cg.fft.{word}({n}, {{d = 0.1, dtype = 'f64'}})", want, units=2)
    for shape in ((), (0,), (5,), (4, 7)):
        for word in ("fftshift", "ifftshift"):
            a = normal(shape, "c64")
            case(f"cg.fft.{word}(a)", getattr(np.fft, word)(a) if shape else a, a=a)
            if shape:
                case(f"cg.fft.{word}(a, -1)", getattr(np.fft, word)(a, -1), a=a)


globals()[sys.argv[1]]()
