// Reverses each block's part of an array.
extern "C" __global__ void reverse(unsigned* values) {
  __shared__ unsigned part[8];
  unsigned* own = values + blockIdx.x * blockDim.x;
  part[threadIdx.x] = own[threadIdx.x];
  __syncthreads();
  own[threadIdx.x] = part[blockDim.x - 1 - threadIdx.x];
}
