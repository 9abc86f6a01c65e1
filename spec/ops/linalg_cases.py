"""Prints what NumPy 2 gives for the functions of cg.linalg, for linalg_spec.lua.

Factors are not unique, so linalg_spec.lua tests those by their residuals.
"""

import sys

import numpy as np

from cases import DTYPES, case, normal, wide

FLOATS = dict(f32="f32", f64="f64", c64="f32", c128="f64")
la = np.linalg


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def regular(shape, name):
    """Gives matrices that are well conditioned, but need their rows exchanged."""
    n = shape[-1]
    return (normal(shape, name) + 4 * np.sqrt(n) * np.eye(n)[::-1]).astype(DTYPES[name])


def deficient(rows, columns, rank, name):
    """Small whole numbers keep the product exact."""
    return np.round(2 * normal((rows, rank), name)) @ np.round(2 * normal((rank, columns), name))


def systems(name):
    close = dict(dtype=name, units=64, of_largest=True)
    real = dict(close, dtype=FLOATS[name])
    for n in (0, 1, 2, 3, 4, 5, 13, 67):
        for batch in ((), (2, 3)) if n < 20 else ((), (2,)):
            a, b = regular((*batch, n, n), name), normal((*batch, n, 2), name)
            A = wide(a)
            case("cg.linalg.solve(a, b)", la.solve(A, b), **close, a=a, b=b)
            case("cg.linalg.inv(a)", la.inv(A), **close, a=a)
            sign, log = la.slogdet(A)
            case("cg.linalg.slogdet(a)", sign, **close, a=a)
            case("select(2, cg.linalg.slogdet(a))", log, **real, a=a)
            if n < 20:
                case("cg.linalg.det(a)", la.det(A), **close, a=a)
    for n in (3, 6):
        for own, other in (((), (n,)), ((4,), (n,)), ((), (2, 3, n, 2)), ((1,), (3, n, 1)),
                           ((2, 1), (3, n, 5)), ((0,), (n, 2)), ((), (n, 0))):  # fmt: skip
            a, b = regular((*own, n, n), name), normal(other, "f32")
            case("cg.linalg.solve(a, b)", la.solve(wide(a), b), **close, a=a, b=b)
        a = regular((2, n, n), name)
        for power in (0, 1, 2, 5, -1, -3):
            want = la.matrix_power(wide(a), power)
            case(f"cg.linalg.matrix_power(a, {power})", want, **close, a=a)
        a[1, 1] = 0
        case("cg.linalg.det(a):get(2)", 0, name, a=a)
        case("cg.linalg.slogdet(a):get(2)", 0, name, a=a)
        case("select(2, cg.linalg.slogdet(a)):get(2)", -np.inf, FLOATS[name], a=a)
    # No product on the way may overflow.
    big = np.finfo(DTYPES[name]).max ** 0.75
    for n in (4, 6):
        a = np.diag([big, big, 1 / big, -1 / big, 1, 1][:n]).astype(DTYPES[name])
        case("cg.linalg.det(a)", -1, **close, a=a)


def spectra(name):
    close = dict(dtype=name, units=256, of_largest=True)
    real = dict(close, dtype=FLOATS[name], units=64)
    for shape in ((0, 0), (1, 1), (3, 3), (4, 2, 2), (7, 7), (2, 37, 37)):
        a = normal(shape, name)
        case("cg.linalg.eigvalsh(a)", la.eigvalsh(wide(a)), **real, a=a)
        a = (a @ adjoint(a) + shape[-1] * np.eye(shape[-1])).astype(a.dtype)
        case("cg.linalg.cholesky(a)", la.cholesky(wide(a)), **close, a=np.tril(a))
        want = la.cholesky(wide(a), upper=True)
        case("cg.linalg.cholesky(a, {upper = true})", want, **close, a=np.triu(a))
    shapes = (1, 1), (5, 2), (2, 5), (3, 6, 4), (40, 3), (3, 40), (50, 35), (0, 3), (3, 0)
    given = [normal(shape, name) for shape in shapes]
    given += [deficient(*shape, name) for shape in ((6, 5, 2), (5, 9, 3), (45, 40, 7))]
    for a in given + [np.zeros((4, 3), DTYPES[name]), np.zeros((40, 36), DTYPES[name])]:
        A, b = wide(a), normal(a.shape[-2], name)
        rtol = max(a.shape[-2:]) * np.finfo(a.dtype).eps
        case("cg.linalg.svdvals(a)", la.svdvals(A), **real, a=a)
        case("cg.linalg.pinv(a)", la.pinv(A, rtol=rtol), **close, a=a)
        rank = la.matrix_rank(A, rtol=rtol) if a.size else 0
        case("cg.linalg.matrix_rank(a)", rank, "i64", a=a)
        if a.ndim == 2:
            x, _, _, values = la.lstsq(A, b, rtol)
            case("cg.linalg.lstsq(a, b)", x, **close, a=a, b=b)
            case("select(3, cg.linalg.lstsq(a, b))", rank, "i64", a=a, b=b)
            case("select(4, cg.linalg.lstsq(a, b))", values, **real, a=a, b=b)
    a, b = normal((9, 3), name), normal((9, 2), name)
    x, residuals, _, values = la.lstsq(wide(a), b)
    case("cg.linalg.lstsq(a, b)", x, **close, a=a, b=b)
    case("select(2, cg.linalg.lstsq(a, b))", residuals, **real, a=a, b=b)
    rtol = float(values[1] + values[2]) / 2 / values[0]
    case(f"cg.linalg.matrix_rank(a, {rtol})", 2, "i64", a=a)
    case(f"cg.linalg.pinv(a, {{rtol = {rtol}}})", la.pinv(wide(a), rtol=rtol), **close, a=a)
    each = np.array([rtol, 0], np.float32)
    case("cg.linalg.matrix_rank(a, {rtol = r})", [2, 3], "i64", a=np.stack([a, a]), r=each)
    info = np.finfo(a.dtype)
    for scale in (info.max / 64, info.tiny * 2**20):
        for shape in ((2, 3, 3), (40, 40)):
            a = normal(shape, name) * scale
            case("cg.linalg.svdvals(a)", la.svdvals(wide(a)), **real, a=a)
            case("cg.linalg.eigvalsh(a)", la.eigvalsh(wide(a)), **real, a=a)


def norms(name):
    close = dict(dtype=name, units=16, of_largest=True)
    real = dict(close, dtype=FLOATS[name])
    a, b = normal((2, 4, 3), name), normal((4, 3), name)
    A = wide(a)
    for order in (1, -1, 2, -2, np.inf, -np.inf, "fro", "nuc", 0, 3, 0.5):
        text = repr(order).replace("inf", "math.huge")
        if not isinstance(order, str):
            for axis, along in (("nil", None), (2, 1), ("{1, 3}", (0, 2))):
                want = la.vector_norm(A, ord=order, axis=along, keepdims=along == 1)
                options = f"ord = {text}, axis = {axis}, keepdims = {str(along == 1).lower()}"
                case(f"cg.linalg.vector_norm(a, {{{options}}})", want, **real, a=a)
        if order not in (0, 3, 0.5):
            case(f"cg.linalg.matrix_norm(a, {text})", la.matrix_norm(A, ord=order), **real, a=a)
    want = la.matrix_norm(A, keepdims=True)
    case("cg.linalg.matrix_norm(a, {keepdims = true})", want, **real, a=a)
    big = np.finfo(a.dtype).max / 64
    case("cg.linalg.vector_norm(a, 3)", la.vector_norm(A, ord=3) * big, **real, a=a * big)
    case("cg.linalg.vector_norm(a, 3)", 0, FLOATS[name], a=a * 0)
    case("cg.linalg.vector_norm(a, math.huge)", 0, FLOATS[name], a=a[:0])
    for offset in (0, 1, -2, 9):
        case(f"cg.linalg.diagonal(a, {offset})", la.diagonal(a, offset=offset), a=a)
        case(f"cg.linalg.trace(a, {{offset = {offset}}})", la.trace(A, offset=offset), **close, a=a)
    case("cg.linalg.matrix_transpose(a)", la.matrix_transpose(a), a=a)
    case("cg.linalg.vecdot(a, b)", la.vecdot(A, b), **close, a=a, b=b)
    case("cg.linalg.vecdot(b, a, {axis = -2})", la.vecdot(b, A, axis=-2), **close, a=a, b=b)
    case("cg.linalg.cross(a, b)", la.cross(A, b), **close, a=a, b=b)
    case("cg.linalg.outer(b[1], b[2])", la.outer(b[0], b[1]), **close, b=b)
    case("cg.linalg.tensordot(a, b)", la.tensordot(A, b), **close, a=a, b=b)
    case("cg.linalg.matmul(a, b:transpose())", A @ b.T, **close, a=a, b=b)


def other_dtypes():
    """Integers that f32 may not hold are computed in f64, and all else in f32."""
    for name, result in dict(u8="f32", f16="f32", i32="f64", i64="f64").items():
        close = dict(dtype=result, units=256, of_largest=True)
        for n in (2, 5):
            a = (abs(normal((n, n), "f32")) * 3 + 20 * np.eye(n)).astype(DTYPES[name])
            A = a.astype(float)
            case("cg.linalg.inv(a)", la.inv(A), **close, a=a)
            case("cg.linalg.det(a)", la.det(A), **close, a=a)
            case("cg.linalg.cholesky(a)", la.cholesky(A), **close, a=a)
            case("cg.linalg.svdvals(a)", la.svdvals(A), **close, a=a)
            case("cg.linalg.vector_norm(a)", la.vector_norm(A), **close, a=a)
            case("cg.linalg.lstsq(a, a[1])", la.solve(A, A[0]), **close, a=a)
    a = np.array([[1, 1], [1, 0]])
    case("cg.linalg.matrix_power(a, 50)", la.matrix_power(a, 50), a=a)


if sys.argv[1] == "other_dtypes":
    other_dtypes()
else:
    for dtype in FLOATS:
        globals()[sys.argv[1]](dtype)
