#define INDEX(axis) (blockIdx.axis * blockDim.axis + threadIdx.axis)

extern "C" __global__ void saxpy(const float* __restrict__ x, float gain, float* y, unsigned n) {
  if (INDEX(x) < n) y[INDEX(x)] += gain * x[INDEX(x)];
}

struct Affine {
  unsigned char on;
  double gain;
  short offset;
};

__global__ void every_scalar(double* out, signed char a, short b, int c, long long d, unsigned char e,
                             unsigned short f, unsigned g, size_t h, float i, double j, bool k,
                             Affine affine) {
  if (INDEX(x) != 0) return;
  double all[] = {double(a), double(b), double(c), double(d), double(e), double(f),
                  double(g), double(h), i,         j,         double(k), affine.on * affine.gain + affine.offset};
  for (int at = 0; at < 12; at++) out[at] = all[at];
}

__global__ void coordinates(unsigned* out, unsigned width, unsigned height, unsigned depth) {
  unsigned x = INDEX(x), y = INDEX(y), z = INDEX(z);
  if (x < width && y < height && z < depth) out[(z * height + y) * width + x] = 10000 * z + 100 * y + x;
}

// Each block reverses its part through the far end of `words` words of shared memory.
__global__ void reverse(int* values, unsigned words) {
  extern __shared__ int room[];
  room[words - 1 - threadIdx.x] = values[INDEX(x)];
  __syncthreads();
  values[INDEX(x)] = room[words - blockDim.x + threadIdx.x];
}

// Takes a good part of a second for 100 million rounds, and then adds one to each value.
extern "C" __global__ void slow(unsigned* values, unsigned rounds, unsigned n) {
  if (INDEX(x) != 0) return;
  unsigned churn = rounds;
  for (unsigned round = 0; round < rounds; round++) churn = churn * churn + 1;
  // A square plus one is never 3 modulo 4, which the compiler does not see through the loop.
  for (unsigned at = 0; at < n; at++) values[at] += churn % 4 == 3 && rounds ? 0 : 1;
}

struct alignas(16) Quad {
  float lanes[4];
};

__global__ void quads(const Quad* in, const void* anything) {}
