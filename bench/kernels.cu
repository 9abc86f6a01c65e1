// The kernels of kernels.lua, as one would write them in CUDA C.
enum { TILE = 16 };

extern "C" __global__ void add(const float *a, const float *b, float *c,
                               int rows, int columns) {
  int j = blockIdx.x * blockDim.x + threadIdx.x;
  int i = blockIdx.y * blockDim.y + threadIdx.y;
  if (i < rows && j < columns)
    c[i * columns + j] = a[i * columns + j] + b[i * columns + j];
}

extern "C" __global__ void stencil(const float *a, float *b, int rows,
                                   int columns) {
  int j = blockIdx.x * blockDim.x + threadIdx.x;
  int i = blockIdx.y * blockDim.y + threadIdx.y;
  int at = i * columns + j;
  if (i > 0 && i < rows - 1 && j > 0 && j < columns - 1)
    b[at] = 0.2f * (a[at] + a[at - columns] + a[at + columns] + a[at - 1] +
                    a[at + 1]);
}

extern "C" __global__ void matmul(const float *a, const float *b, float *c,
                                  int rows, int inner, int columns) {
  __shared__ float left[TILE][TILE], right[TILE][TILE];
  int x = threadIdx.x, y = threadIdx.y;
  int i = blockIdx.y * TILE + y, j = blockIdx.x * TILE + x;
  float sum = 0;
  for (int t = 0; t < inner; t += TILE) {
    left[y][x] = i < rows && t + x < inner ? a[i * inner + t + x] : 0;
    right[y][x] = t + y < inner && j < columns ? b[(t + y) * columns + j] : 0;
    __syncthreads();
    for (int k = 0; k < TILE; k++) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  if (i < rows && j < columns) c[i * columns + j] = sum;
}

extern "C" __global__ void coulomb(const float *atoms, float *map,
                                   float spacing, int count, int planes,
                                   int rows, int columns) {
  int k = blockIdx.x * blockDim.x + threadIdx.x;
  int j = blockIdx.y * blockDim.y + threadIdx.y;
  int i = blockIdx.z * blockDim.z + threadIdx.z;
  if (i >= planes || j >= rows || k >= columns) return;
  float x = k * spacing, y = j * spacing, z = i * spacing, sum = 0;
  for (int n = 0; n < count; n++) {
    const float *atom = atoms + 4 * n;
    float dx = x - atom[0], dy = y - atom[1], dz = z - atom[2];
    sum += atom[3] * rsqrtf(dx * dx + dy * dy + dz * dz);
  }
  map[(i * rows + j) * columns + k] = sum;
}
