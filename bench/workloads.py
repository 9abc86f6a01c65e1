"""CuPy's side of workloads.lua.

usage: workloads.py coulomb SIDE ATOMS | conjugate_gradient SIDE
It prints the name and the seconds of each way to write the work in CuPy, and
fails if their results differ.
"""

import sys
import time

import cupy
from cupyx.scipy import sparse
from cupyx.scipy.sparse import linalg

ITERATIONS, BATCH, SLICES = 200, 25, 16


def race(ways, tolerance, units=1):
    """Prints the best of three runs of each way, or of two if it is slow."""
    results = []
    for way in ways:
        times = []
        while len(times) < 2 or len(times) < 3 and times[-1] < 1:
            cupy.cuda.runtime.deviceSynchronize()
            start = time.perf_counter()
            result = way()
            cupy.cuda.runtime.deviceSynchronize()
            times.append(time.perf_counter() - start)
        results.append(result.ravel())
        assert abs(results[-1] - results[0]).max() <= tolerance * results[0].max()
        print(way.__name__, min(times) / units)


def coulomb(n, count):
    atoms = cupy.random.default_rng(1).uniform(0.2, 0.8, (count, 4)).astype("f4")
    atoms[:, 3] = atoms[:, 0] - 0.45
    x = cupy.arange(1, n + 1, dtype="f4") / n
    y, z = x[:, None], x[:, None, None]

    def arrays():
        total = cupy.zeros((n, n, n), "f4")
        for ax, ay, az, charge in atoms.tolist():
            total += charge / cupy.sqrt(1e-4 + (x - ax) ** 2 + (y - ay) ** 2 + (z - az) ** 2)
        return total

    potential = cupy.ElementwiseKernel(
        "float32 x, float32 y, float32 z, raw float32 atoms, int32 count",
        "float32 total",
        """float sum = 0;
        for (int a = 0; a < count; a++) {
          float4 atom = ((const float4 *)&atoms[0])[a];
          float dx = x - atom.x, dy = y - atom.y, dz = z - atom.z;
          sum += atom.w * rsqrtf(1e-4f + dx * dx + dy * dy + dz * dz);
        }
        total = sum;""",
    )

    def unsliced():
        return potential(x, y, z, atoms, count)

    def kernels():
        total, step = cupy.empty((n, n, n), "f4"), -(-n // SLICES)
        for k in range(0, n, step):
            potential(x, y, z[k : k + step], atoms, count, total[k : k + step])
            cupy.cuda.runtime.deviceSynchronize()
        return total

    race([kernels, unsliced, arrays], 1e-4)


def conjugate_gradient(n):
    h = 1 / (n + 1)
    x = h * cupy.arange(1, n + 1)
    y = x[:, None]
    b = h * h * (6 * x * y * (1 - y) + 2 * x * (1 - x * x))

    def solve(apply, add_multiple):
        u, r, p = cupy.zeros_like(b), b.copy(), b.copy()
        rr = cupy.vdot(r, r)
        for i in range(ITERATIONS):
            if i % BATCH == 0 and float(rr) == 0:
                break
            q = apply(p)
            alpha = rr / cupy.vdot(p, q)
            add_multiple(u, p, alpha, u)
            add_multiple(r, q, -alpha, r)
            rr, before = cupy.vdot(r, r), rr
            add_multiple(r, p, rr / before, p)
        return u

    def with_slices(p):
        q = 4 * p
        q[1:] -= p[:-1]
        q[:-1] -= p[1:]
        q[:, 1:] -= p[:, :-1]
        q[:, :-1] -= p[:, 1:]
        return q

    def arrays():
        return solve(with_slices, lambda a, b, k, out: cupy.add(a, k * b, out=out))

    stencil = cupy.ElementwiseKernel(
        "raw T p, int32 n",
        "T q",
        """int k = i, x = k % n;
        q = 4 * p[k] - (k >= n ? p[k - n] : 0) - (k < n * n - n ? p[k + n] : 0)
          - (x > 0 ? p[k - 1] : 0) - (x < n - 1 ? p[k + 1] : 0);""",
    )
    fused = cupy.ElementwiseKernel("T a, T b, T k", "T c", "c = a + k * b")

    def kernels():
        q = cupy.empty_like(b)
        return solve(lambda p: stencil(p.ravel(), n, q), fused)

    line = sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (n, n))
    matrix = sparse.kronsum(line, line).tocsr()

    def library():
        return linalg.cg(matrix, b.ravel(), rtol=0, maxiter=ITERATIONS)[0]

    race([kernels, arrays, library], 1e-6, ITERATIONS)


JOBS = {job.__name__: job for job in (coulomb, conjugate_gradient)}
JOBS[sys.argv[1]](*map(int, sys.argv[2:]))
