"""Prints what NumPy 2 gives for complex arrays, for complex_spec.lua."""

import itertools
import sys

import numpy as np

from cases import DTYPES, case, normal, rng, wide

FUNCTIONS = """sqrt exp expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh
    tanh asinh acosh atanh sign reciprocal square""".split()
REAL = dict(c64="f32", c128="f64")


def pairs(values, name):
    both = np.array(list(itertools.product(values, values)), DTYPES[REAL[name]])
    return both.view(DTYPES[name]).ravel()


def spread(count, name, reach):
    """Gives values whose parts have any size within so many powers of two from 1."""
    parts = rng.standard_normal((count, 2)) * 2.0 ** rng.integers(-reach, reach, (count, 2))
    return parts.astype(DTYPES[REAL[name]]).view(DTYPES[name]).ravel()


def exact(word, a):
    """NumPy's log1p and expm1 lose the digits of small values, even in long double."""
    z = a.astype(np.clongdouble)
    if word in ("log1p", "expm1"):
        series = z + (-1 if word == "log1p" else 1) * z * z / 2
        series += z**3 / (3 if word == "log1p" else 6)
        small = abs(z) < 1e-6
        return np.where(small, series, getattr(np, word)(z))
    return getattr(np, word)(z)


def functions(name):
    info = np.finfo(DTYPES[name])
    near_circle = np.exp(1j * rng.uniform(-3, 3, 20)).astype(DTYPES[name])
    cuts = pairs([-2, -0.5, -0.0, 0.0, 0.5, 2], name)
    for word in FUNCTIONS:
        a = np.concatenate([normal(60, name), spread(60, name, 4), cuts])
        if word not in ("log1p", "expm1", "square"):
            a = np.concatenate([a, spread(60, name, info.maxexp - 4)])
        else:
            a = np.concatenate([a, normal(20, name) * DTYPES[name].type(1e-9)])
        if word in ("log", "sqrt", "asin", "acosh", "atanh", "sign"):
            ends = [info.max, -info.max, info.smallest_subnormal, 1]
            a = np.concatenate([a, pairs(ends, name), near_circle * (word != "log")])
        want = exact(word, a).astype(DTYPES[name])
        keep = np.isfinite(want)
        case(f"cg.{word}(a)", want[keep], units=6, a=a[keep])
    edge = np.log(info.max) + 0.3
    a = np.array([edge + 0.8j, edge - 2.36j], DTYPES[name])
    for word in ("exp", "cosh", "sinh"):
        case(f"cg.{word}(a)", exact(word, a), name, 6, a=a)


def special(name):
    """Each part is compared by itself, so that a NaN in one does not excuse the other."""
    a = pairs([-np.inf, -2, -0.0, 0.0, 2, np.inf, np.nan], name)
    # C leaves the sign of an infinity or a zero open where the other part is not finite.
    is_open = ~np.isfinite(a.real) & ~np.isfinite(a.imag) | np.isnan(a)
    for word in "sqrt exp log sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh".split():
        want = getattr(np, word)(a)
        if word == "acosh":  # The standard wants this, but older C libraries give NaN.
            want.imag[(a.real == 0) & np.isnan(a.imag)] = np.pi / 2
        for part in ("real", "imag"):
            x, got = getattr(want, part), f"cg.{word}(a):{part}()"
            case(f"cg.abs({got})", abs(x), units=6, a=a)
            signed = ~is_open & ~np.isnan(x) & ~np.isnan(want)
            case(f"cg.signbit({got})", np.signbit(x[signed]), a=a[signed])
    for word in "isnan isinf isfinite logical_not".split():
        case(f"cg.{word}(a)", getattr(np, word)(a), a=a)
    case("cg.abs(a)", abs(a), units=1, a=a)
    case("cg.angle(a)", np.angle(a), units=2, a=a)
    case("a:astype 'bool'", a.astype(bool), a=a)
    b = np.roll(a, 7)
    for word in "equal not_equal logical_and logical_or logical_xor".split():
        case(f"cg.{word}(a, b)", getattr(np, word)(a, b), a=a, b=b)
    case("cg.equal(a, a)", a == a, a=a)
    case("cg.equal(a, 2)", a == 2, a=a)
    case("cg.not_equal(cg.complex(2, -2), a)", a != 2 - 2j, a=a)


def arithmetic(name):
    info, real = np.finfo(DTYPES[name]), REAL[name]
    a, b, x = normal((5, 7), name), normal((5, 7), name), normal(7, real)
    A, B, X = wide(a), wide(b), wide(x)
    for operator in "+-*/":
        given = dict(a=a, b=b, x=x)
        for left, right in ("ab", "ax", "xa"):
            want = eval(f"{left.upper()} {operator} {right.upper()}")
            case(f"{left} {operator} {right}", want, name, 3, **given)
        case(f"a {operator} 2.5", eval(f"A {operator} 2.5"), name, 3, a=a)
        case(f"cg.complex(1, -2) {operator} a", eval(f"(1 - 2j) {operator} A"), name, 3, a=a)
        case(f"x {operator} cg.complex(1, 2)", eval(f"X {operator} (1 + 2j)"), name, 3, x=x)
    case("a * b + x", a * b + x, units=8, of_largest=True, a=a, b=b, x=x)
    case("cg.fma(a, b, 1)", a * b + 1, units=8, of_largest=True, a=a, b=b)
    case("(a * cg.conj(a)):imag()", np.zeros(a.shape), real, a=a)
    case("-a", -a, a=a)
    case("cg.conj(a)", a.conj(), a=a)
    case("cg.conj(x)", x, x=x)
    case("cg.angle(x)", np.angle(x), units=1, x=x)
    case("cg.round(a * 4)", np.round(a * 4), a=a)
    case("cg.complex(x, a:real())", x + 1j * a.real, a=a, x=x)
    case("cg.complex(2, x)", 2 + 1j * x, x=x)
    case("a:real() * a:imag()", a.real * a.imag, a=a)
    case("(a + b):imag() * 2", (a + b).imag * 2, a=a, b=b)
    case("x:imag() + x:real()", x, x=x)
    case("cg.where(cg.less(x, 0), a, 1)", np.where(x < 0, a, 1), a=a, x=x)
    case("cg.where(cg.less(x, 0), x, cg.complex(0, 1))", np.where(x < 0, x, 1j), a=a, x=x)
    case("a * cg.c128(cg.complex(0, 1))", A * 1j, a=a)
    case("cg.mul(a, b, {out = a:astype 'c128'})", A * B, units=2, a=a, b=b)
    case("cg.add(a, b, {out = a})", a + b, a=a, b=b)
    for exponent in (0, 1, 2, 3, -2, 0.5, 2.5, 101):
        case(f"a ^ {exponent}", A**exponent, name, 8 + 4 * abs(exponent), a=a)
    case("a ^ b", A**B, name, 40, a=a, b=b)
    case("2 ^ a", 2**A, name, 10, a=a)
    case("(a * 0) ^ 2.5", 0 * a, a=a)
    for other in ("bool", "u8", "i32", "i64", "f16", "f64", "c64"):
        y = normal(7, other)
        result = "c128" if "c128" == name or other == "f64" else "c64"
        case("a * y", A * y, result, 2, a=a, y=y)
        case(f"y:astype '{name}'", y, name, y=y)
    # Neither the modulus nor the quotient may leave the range before the result does.
    big, tiny = info.max, info.smallest_subnormal
    a = np.concatenate([spread(400, name, info.maxexp - 3), pairs([big, big / 3, 8 * tiny, 1], name)])
    b = np.concatenate([rng.permutation(a), a, a.conj()])
    a = np.tile(a, 3)
    want = (a.astype(np.clongdouble) / b).astype(DTYPES[name])
    keep = np.isfinite(abs(want))
    case("a / b", want[keep], units=3, a=a[keep], b=b[keep])
    case("cg.abs(a)", abs(a.astype(np.clongdouble)), real, 1, a=a)


def reductions(name):
    real, info = REAL[name], np.finfo(DTYPES[name])
    for shape in ((7,), (3, 300), (300, 5), (2, 3, 4), (9000,)):
        a, b = normal(shape, name), normal(shape, name)
        A, B, circle = wide(a), wide(b), (a / abs(a)).astype(a.dtype)
        for axis in (None, *range(1, len(shape) + 1))[: 3 if a.size < 9000 else 1]:
            along, lua = None if axis is None else axis - 1, axis or ""
            case(f"a:sum({lua})", A.sum(along), name, 60, True, a=a)
            case(f"a:mean({lua})", A.mean(along), name, 60, True, a=a)
            case(f"a:prod({lua})", circle.astype(np.clongdouble).prod(along), name, 300, a=circle)
            case(f"a:norm({lua})", np.linalg.norm(A, axis=along), real, 4, a=a)
            case(f"a:std({lua})", A.std(along), real, 8, a=a)
            case(f"a:cumsum({lua})", A.cumsum(along), name, 60, True, a=a)
            want = circle.astype(np.clongdouble).cumprod(along)
            case(f"a:cumprod({lua})", want, name, 300, a=circle)
        case("cg.dot(a, b, -1)", (A * B).sum(-1), name, 60, True, a=a, b=b)
        case("a:var{ddof = 1}", A.var(ddof=1), real, 8, a=a)
        case("(a * b):sum(1) + 1", (A * B).sum(0) + 1, name, 60, True, a=a, b=b)
        want = A - A.mean(-1, keepdims=True)
        case("a - a:mean{axis = -1, keepdims = true}", want, name, 8, True, a=a)
    a = np.array([0, 1j, 2, 0], DTYPES[name])
    case("a:count_nonzero(1)", np.int64(2), a=a)
    case("a:any()", True, a=a)
    case("a:all()", False, a=a)
    case("a:nonzero()", np.array([2, 3]), a=a)
    case("a:sum{dtype = 'c128', axis = 1}", a.sum(), "c128", a=a)
    case("a:sum()", 0, name, a=a[:0])
    case("a:prod()", 1, name, a=a[:0])
    case("a:cumprod()", a[:0], a=a[:0])
    big = np.array([3 + 4j] * 4, DTYPES[name]) * (info.max / 16)
    case("a:norm()", info.max / 16 * 10, real, 4, a=big)
    case("(a * 3):mean()", big[0] * 3, units=4, a=big)
    swing = np.array([1j * info.max, info.max / 2, 1 / info.max, 4j * info.tiny], DTYPES[name])
    want = swing.astype(np.clongdouble).cumprod()
    case("a:prod()", want[-1], name, 8, a=swing)
    case("a:cumprod():narrow(1, 3, 4)", want[2:], name, 8, a=swing)


def products(name):
    for left, right in (
        ((3, 4), (4, 5)), ((40, 33), (33, 27)), ((2, 30, 5), (5, 26)), ((6,), (6, 3)),
        ((70, 300), (300,)), ((3, 0), (0, 2)), ((1, 1), (1, 1)),
    ):  # fmt: skip
        a, b, x = normal(left, name), normal(right, name), normal(right, REAL[name])
        case("cg.matmul(a, b)", wide(a) @ b, name, 16, True, a=a, b=b)
        case("cg.matmul(a, x)", wide(a) @ x, name, 16, True, a=a, x=x)
        case("cg.matmul(a, b, {backend = 'own'}) + 1", wide(a) @ b + 1, name, 16, True, a=a, b=b)
    a, b = normal((4, 3), name), normal((4, 3), name)
    given = dict(units=8, of_largest=True, a=a, b=b)
    case("cg.outer(a, b)", np.outer(a, b), **given)
    case("cg.cross(a, b)", np.cross(a, b), **given)
    case("cg.tensordot(a, b)", np.tensordot(a, b), **given)
    case("cg.einsum('ij,kj,kl->il', a, b, a)", a @ b.T @ a, **given)


def moves(name):
    a, b = normal((4, 6), name), normal((40, 50), name)
    i, mask = np.array([3, 1, 3]), a.real < 0
    case("a:copy()", a, a=a)
    case("a:transpose():copy()", b.T, a=b)
    case("a:transpose() * 2 + 1", b.T * 2 + 1, a=b)
    case("a[i]", a[i - 1], a=a, i=i)
    case("a:take(i, 2) + 1", a[:, i - 1] + 1, a=a, i=i)
    case("a[mask]", a[mask], a=a, mask=mask)
    case("a[mask]", a[mask[:, 0]], a=a, mask=mask[:, 0])
    case("a:get(2, 3)", a[1, 2], a=a)
    case("cg.array(a:totable(), a.dtype)", a, a=a)
    case("cg.concat({a, a:real()}, 2)", np.concatenate([a, a.real], 1), a=a)
    case("cg.stack{a, a}", np.stack([a, a]), a=a)
    case("a:roll(1, 2)", np.roll(a, 1, 1), a=a)
    case("a:tile{2, 1}", np.tile(a, (2, 1)), a=a)
    case("a:repeated(2, 1)", np.repeat(a, 2, 0), a=a)
    case("a:pad(1, {value = cg.complex(0, 1)})", np.pad(a, 1, constant_values=1j), a=a)
    case("a:pad(2, 'reflect')", np.pad(a, 2, "reflect"), a=a)
    case("a:tril()", np.tril(a), a=a)
    case("a:diff{prepend = cg.complex(1, 1)}", np.diff(a, prepend=a.dtype.type(1 + 1j)), a=a)
    case("a:copy():fill(cg.complex(1, 2))", np.full_like(a, 1 + 2j), a=a)
    case("a:copy():transpose():fill(3)", np.full_like(a.T, 3), a=a)
    case("a:copy():copy_from(a:imag())", a.imag, name, a=a)
    case("cg.eye(3, a.dtype)", np.eye(3), name, a=a)
    case("cg.range(1, 3, 0.5, a.dtype)", np.arange(1, 3.1, 0.5), name, a=a)
    case("cg.linspace(1, cg.complex(3, 4), 5, a.dtype)", np.linspace(1, 3 + 4j, 5), name, a=a)
    case(f"a:copy():reinterpret '{REAL[name]}'", a.view(DTYPES[REAL[name]]), a=a)
    want = a.copy()
    want[i - 1] = a[:3]
    case("a:copy():put(i, a:narrow(1, 1, 3), 1)", want, a=a, i=i)
    want[:] = a
    want[i - 1] = 1j
    case("a:copy():put(i, cg.complex(0, 1), 1)", want, a=a, i=i)
    want[:] = a
    np.add.at(want, i - 1, a[:3])
    case("a:copy():add_at(i, a:narrow(1, 1, 3), 1)", want, units=4, of_largest=True, a=a, i=i)
    many = rng.integers(1, 4, 70000).astype(np.int8)
    want = np.bincount(many)[1:] * (1 + 2j)
    case("i:bincount{weights = cg.full(#i, cg.complex(1, 2), a.dtype)}", want, name, a=a, i=many)
    setter = "(function(c) c[mask] = %s return c end)(a:copy())"
    case(setter % "cg.complex(0, 2)", np.where(mask, 2j, a), a=a, mask=mask)
    case(setter % "-a[mask]", np.where(mask, -a, a), a=a, mask=mask)
    few = np.round(normal(60, name)) + 0
    values, inverse = np.unique(few, return_inverse=True)
    case("a:unique()", values, a=few)
    case("select(2, a:unique())", inverse + 1, a=few)
    few[3], few[9] = complex(np.nan, 1), complex(-9, np.nan)
    case("#a:unique()", np.int64(len(np.unique(few))), a=few)


for dtype in REAL:
    globals()[sys.argv[1]](dtype)
