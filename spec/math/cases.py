"""cases.py SAMPLES PATH NAME...: writes operands of those functions, with mpmath's results.

For each function and dtype there is a line "dtype name count", and then five f64 for
each case: x, y, the nearest float to the result, the unit in its last place, and
how many of those units the true result lies beyond that float.
"""

import math
import multiprocessing
import random
import struct
import sys

import mpmath as mp

mp.mp.prec = 160
FORMATS = {"f32": (24, 127), "f64": (53, 1023)}  # The digits and the greatest exponent.
TRUTHS = {
    "log2": lambda x, _: mp.log(x, 2),
    "log_base": mp.log,
    "atan2": mp.atan2,
    "hypot": mp.hypot,
    "pow": mp.power,
    "fmod": lambda x, y: mp.mpf(math.fmod(x, y)),  # C's is exact.
}
for name in "exp expm1 log log1p log10 sin cos tan asin acos atan sinh cosh tanh erf".split():
    TRUTHS[name] = lambda x, _, f=getattr(mp, name): f(x)


def nearest(x, dtype):
    """The nearest float, and the unit in the last place of x."""
    digits, bias = FORMATS[dtype]
    unit = mp.ldexp(1, max(mp.frexp(x)[1], 2 - bias) - digits)
    rounded = mp.nint(x / unit) * unit
    return float(rounded if abs(rounded) < 2 ** (bias + 1) else rounded * mp.inf), unit


def near_quarter_turns(dtype):
    """For each exponent, the float that is about the closest to a multiple of pi / 2."""
    digits, bias = FORMATS[dtype]
    for exponent in range(1 - digits, bias + 2 - digits):
        with mp.workprec(bias + 300):
            rest, before, best = mp.frac(mp.ldexp(2 / mp.pi, exponent)), 0, 1
            while rest:  # These are the denominators of a continued fraction.
                whole, rest = int(1 / rest), mp.frac(1 / rest)
                if whole * best + before >= 2**digits:
                    break
                before, best = best, whole * best + before
        yield math.ldexp(best, exponent)


def hard_cases(name, dtype):
    """The places where a method changes, or a result cancels, overflows or underflows."""
    digits, bias = FORMATS[dtype]
    least, ln2 = 2 - bias - digits, math.log(2)
    limits = [k * ln2 for k in (0.5, 1.5, digits, digits + 1, bias + 1, bias + 2, bias - 1, -least)]
    edges = [2.0**least, 2.0 ** (1 - bias), 2.0**-digits, 0.25, 0.5, 0.5625, 0.625, 0.5**0.5, 1]
    edges += [2**0.5, 4, 6, 20, 40, 86, 88, 707, 709, 2**17, 2**40, 1e22, 2.0**bias] + limits
    xs = [x * (1 + step * 2.0 ** (1 - digits)) for x in edges for step in range(-2, 3)]
    if name in ("sin", "cos", "tan"):
        xs += near_quarter_turns(dtype)
    if name == "pow":  # The error of the logarithm is multiplied most.
        return [(x, y / math.log2(x)) for x in xs if x != 1 for y in (bias + 0.4, least + 9.6)]
    if name in ("atan2", "hypot", "log_base", "fmod"):
        return [(x, y) for x in xs[::7] for y in xs[::11]]
    return [(sign * x, 1) for x in xs for sign in (1, -1)]


def sample(name, dtype, draw):
    """Operands of any size, with more of them where the polynomials meet."""
    digits, bias = FORMATS[dtype]

    def number():
        any_size = 2 ** draw.uniform(2 - bias - digits, bias + 0.99)
        sizes = (any_size, 2 ** draw.uniform(-10, 10), draw.uniform(0, 1), draw.uniform(0, 3))
        return draw.choice(sizes) * draw.choice((1, 1, -1))

    x, y = number(), number()
    if name == "pow" and x != 1:
        y = draw.uniform(-bias - digits, bias + 1) * draw.choice((1, 0.01)) / math.log2(abs(x))
        y = round(y) if x < 0 else y
    return x, y


def is_defined(name, x, y):
    """Whether mpmath gives a real result in good time. The spec has the other cases."""
    if not (x and y and math.isfinite(x + y)):
        return False
    return {
        "log": x > 0, "log2": x > 0, "log10": x > 0, "log1p": x > -1,
        "log_base": x > 0 and y > 0 and y != 1, "asin": abs(x) <= 1, "acos": abs(x) <= 1,
    }.get(name, name not in ("exp", "expm1", "sinh", "cosh", "tanh", "erf") or abs(x) < 1e6)


def section(job):
    name, dtype, samples = job
    draw, rows, operands = random.Random(name + dtype), [], hard_cases(name, dtype)
    while operands or samples > 0:
        is_sample = not operands
        pair = sample(name, dtype, draw) if is_sample else operands.pop()
        x, y = (nearest(mp.mpf(v), dtype)[0] if math.isfinite(v) else v for v in pair)
        if is_defined(name, x, y):
            samples -= is_sample
            truth = TRUTHS[name](mp.mpf(x), mp.mpf(y))
            rounded, unit = nearest(truth, dtype)
            beyond = (truth - rounded) / unit if math.isfinite(rounded) else 0
            rows.append(struct.pack("<5d", x, y, rounded, float(unit), float(beyond)))
    return f"{dtype} {name} {len(rows)}\n".encode() + b"".join(rows)


if __name__ == "__main__":
    jobs = [(name, dtype, int(sys.argv[1])) for name in sys.argv[3:] for dtype in FORMATS]
    with multiprocessing.Pool() as pool, open(sys.argv[2], "wb") as file:
        file.writelines(pool.imap(section, jobs))
