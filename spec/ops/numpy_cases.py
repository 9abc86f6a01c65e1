"""Prints what NumPy 2 gives, for numpy_spec.lua: a line of a name, operands, "="
and results. An array is "dtype:hex", and a result may also be "error".

Each function marked DIFFERENCE is a row of the list in docs/operations.md.
"""

import itertools

import numpy as np

assert int(np.__version__.split(".")[0]) >= 2
np.seterr(all="ignore")

NAMES = "bool i8 u8 i16 u16 i32 u32 i64 u64 f16 f32 f64".split()
DTYPES = dict(zip(NAMES, map(np.dtype, "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8".split())))
NAME_OF = {dtype: name for name, dtype in DTYPES.items()}
F32 = DTYPES["f32"]

RENAMED = dict(
    sub="subtract", mul="multiply", div="divide", idiv="floor_divide", neg="negative",
    pow="power", band="bitwise_and", bor="bitwise_or", bxor="bitwise_xor", bnot="invert",
    round="rint",
)
FLOAT_UNARY = """sqrt exp expm1 log log2 log10 log1p sin cos tan asin acos atan sinh
    cosh tanh""".split()
UNARY = "neg abs sign floor ceil round trunc isnan isinf isfinite logical_not bnot".split()
TESTS = "less less_equal greater greater_equal equal not_equal".split()
FLOAT_BINARY = ["div", "atan2", "hypot"]
BINARY = """add sub mul idiv mod pow minimum maximum logical_and logical_or logical_xor
    band bor bxor""".split()
REDUCTIONS = "sum prod min max mean std argmin argmax any all".split()


def edges(name):
    dtype = DTYPES[name]
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0.0, info.smallest_subnormal, 0.5, 1, 2, 2.5, 7, info.max, np.inf]
        return np.array(sizes + [-x for x in sizes] + [np.nan], dtype)
    info = np.iinfo(dtype)
    values = [0, 1, 2, 7, info.max - 1, info.max, -1, -7, info.min, info.min + 1]
    return np.array([x for x in values if x >= info.min], dtype)


def text(x):
    if isinstance(x, (int, float, str)):
        return str(x)
    return f"{NAME_OF[x.dtype]}:{x.tobytes().hex()}"


def show(name, operands, *results):
    print(name, *map(text, operands), "=", *map(text, results))


def is_float(x):
    return np.asarray(x).dtype.kind == "f"


def converted(name, operands):
    """DIFFERENCE: integers meeting f32 or a fraction, or needing a float, are f32."""
    arrays = [x for x in operands if isinstance(x, np.ndarray)]
    floats = {x.dtype for x in arrays if is_float(x)}
    needs_float = name in FLOAT_UNARY + FLOAT_BINARY or any(map(is_float, operands))
    if name in TESTS or not (floats == {F32} or not floats and needs_float):
        return operands
    return [x.astype(F32) if isinstance(x, np.ndarray) else x for x in operands]


def as_in_lua(name, a, b):
    """DIFFERENCE: // and % on floats are Lua's."""
    dtype = np.result_type(a, b)
    a, b = (np.asarray(x, dtype).astype(np.promote_types(dtype, F32)) for x in (a, b))
    if name == "idiv":
        is_short = np.trunc(256 * b) == 256 * b
        wide = np.floor(a.astype(np.float64) / b).astype(a.dtype)
        return np.where(is_short, wide, np.floor(a / b)).astype(dtype)
    rest = np.fmod(a, b)
    return np.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest).astype(dtype)


def exactly(function, a, b):
    """DIFFERENCE: an integer and a float compare by their exact values."""
    return function(a.astype(object), b.astype(object)).astype(bool)


def unrounded(name, operands):
    """DIFFERENCE: integers of 32 and 64 bits are not rounded before a float result."""
    result = apply(name, converted(name, operands))
    arrays = [x for x in operands if isinstance(x, np.ndarray)]
    if not is_float(result) or all(is_float(x) or x.itemsize < 4 for x in arrays):
        return result
    wide = [np.asarray(x, np.longdouble) for x in operands]
    return apply(name, wide).astype(result.dtype)


def overflows(name, operands, result):
    """DIFFERENCE: a plain number may not push an integer out of its dtype."""
    if result.dtype.kind not in "iu" or isinstance(operands[-1], np.ndarray):
        return False
    exact = apply(name, [operands[0].astype(object), operands[1]])
    return exact.tolist() != result.tolist()


def apply(name, operands):
    function = getattr(np, RENAMED.get(name, name))
    floats = list(map(is_float, operands))
    if name in ("idiv", "mod") and np.result_type(*operands).kind == "f":
        return as_in_lua(name, *operands)
    if name in TESTS and floats[0] != floats[1] and isinstance(operands[1], np.ndarray):
        return exactly(function, *operands)
    if name in ("floor", "ceil", "round", "trunc") and not floats[0]:
        return operands[0]  # as numpy.round has it, and the rest from 2.1
    return function(*operands)


def case(name, *operands):
    try:
        result = unrounded(name, operands)
        show(name, operands, "error" if overflows(name, operands, result) else result)
    except (TypeError, OverflowError):
        show(name, operands, "error")


def pairs(name, left, right):
    """DIFFERENCE: an integer division by zero is an error, so it is left out."""
    a, b = (x.ravel() for x in np.meshgrid(edges(left), edges(right)))
    whole = not is_float(a) and not is_float(b)
    keep = b >= 0 if name == "pow" else b != 0
    if name in ("minimum", "maximum"):  # NumPy does not say which zero it gives
        return a[(a != 0) | (b != 0)], b[(a != 0) | (b != 0)]
    return (a[keep], b[keep]) if whole and name in ("idiv", "mod", "pow") else (a, b)


def dtypes():
    empty = [np.empty(0, dtype) for dtype in DTYPES.values()]
    for a in empty:
        for name in UNARY + FLOAT_UNARY:
            case(name, a)
        for name, b in itertools.product(BINARY + FLOAT_BINARY + TESTS, empty + [3, 0.5]):
            case(name, a, b)


def values():
    for dtype in "bool i8 i32 u32 i64 u64 f16 f32 f64".split():
        for name in UNARY + (FLOAT_UNARY if dtype in ("f32", "f64") else ["sqrt"]):
            case(name, edges(dtype))
        for name in BINARY + FLOAT_BINARY + ["less_equal", "equal"]:
            case(name, *pairs(name, dtype, dtype))
        for name, number in [("add", 200), ("sub", -1), ("mul", 0.5), ("less", -1)]:
            case(name, edges(dtype), number)
            case(name, edges(dtype)[:2], number)
    for mixed in "i8 u8, u32 i32, i64 u64, i32 f32, u64 f64, f16 i16, f32 f64".split(","):
        for name in ["add", "idiv", "maximum"] + TESTS:
            case(name, *pairs(name, *mixed.split()))


def casts():
    """DIFFERENCE: a float past an integer's range has a defined result."""
    for source, target in itertools.product("bool i8 i64 u64 f16 f32 f64".split(), NAMES):
        a = edges(source)
        if is_float(a) and DTYPES[target].kind in "iu":
            a = a[(np.abs(a) < 100) & ((a >= 0) | (DTYPES[target].kind == "i"))]
        show("astype", [a, target], a.astype(DTYPES[target]))


def rows():
    """DIFFERENCE: along an axis, the mean and std of integers are f32."""
    for dtype in "bool i8 u32 i64 f16 f32 f64".split():
        a = edges(dtype)
        pieces = [a[1:4], a[-3:], a[:2]]
        if is_float(a):
            pieces = [a[2:5], a[[3, -1, 17, -1]], a[[17, 17]], a[[8, 17, 3]], a[[9, 9]]]
        for name, piece in itertools.product(REDUCTIONS + ["cumsum"], pieces):
            result = getattr(piece, name)(0, **({} if name == "cumsum" else {"keepdims": True}))
            if name in ("mean", "std") and not is_float(a):
                result = result.astype(F32)
            show(name, [piece, 1], result + 1 if name.startswith("arg") else result)
        for repeats in (2, 150 if dtype in ("i8", "f16", "f32") else 3):
            tiled = np.tile(a[::-1], repeats)
            show("sort", [tiled], np.sort(tiled, kind="stable"))
            show("argsort", [tiled], np.argsort(tiled, kind="stable") + 1)
        twice = np.tile(a, 2)
        _, first, inverse = np.unique(twice, return_index=True, return_inverse=True)
        show("unique", [twice], twice[first], inverse + 1)
        show("nonzero", [a], np.nonzero(a)[0] + 1)


if __name__ == "__main__":
    dtypes()
    values()
    casts()
    rows()
