extern "C" __global__ void add(const float* a, float b, float* sum, unsigned n) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) sum[i] += a[i] + b;
}
