// Stands in for the toolkit's header, which NVRTC does not bring: __half, its conversions and its
// arithmetic. Sums, differences, products and quotients are rounded once, since float has more than
// twice the digits. For the whole header, pass the toolkit's folder with -I.
#pragma once

struct __half {
  unsigned short __bits;

  __half() = default;
  __device__ __half(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(__bits) : "f"(value)); }
  __device__ __half(double value) { asm("cvt.rn.f16.f64 %0, %1;" : "=h"(__bits) : "d"(value)); }
  __device__ __half(int value) : __half(double(value)) {}
  __device__ operator float() const {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(__bits));
    return value;
  }
};
typedef __half half;

__device__ inline float __half2float(__half value) { return value; }
__device__ inline __half __float2half(float value) { return value; }
__device__ inline __half __float2half_rn(float value) { return value; }
__device__ inline __half __double2half(double value) { return value; }
__device__ inline unsigned short __half_as_ushort(__half value) { return value.__bits; }
__device__ inline __half __ushort_as_half(unsigned short bits) {
  __half value;
  value.__bits = bits;
  return value;
}

#define WARPGRAIN_HALF_OPERATOR(OPERATOR, NAME)                                                  \
  __device__ inline __half NAME(__half a, __half b) { return float(a) OPERATOR float(b); }       \
  __device__ inline __half operator OPERATOR(__half a, __half b) { return NAME(a, b); }          \
  __device__ inline __half& operator OPERATOR##=(__half& a, __half b) { return a = NAME(a, b); }
WARPGRAIN_HALF_OPERATOR(+, __hadd)
WARPGRAIN_HALF_OPERATOR(-, __hsub)
WARPGRAIN_HALF_OPERATOR(*, __hmul)
WARPGRAIN_HALF_OPERATOR(/, __hdiv)
#undef WARPGRAIN_HALF_OPERATOR

__device__ inline __half __hneg(__half value) { return __ushort_as_half(value.__bits ^ 0x8000); }
__device__ inline __half operator-(__half value) { return __hneg(value); }
__device__ inline __half __habs(__half value) { return __ushort_as_half(value.__bits & 0x7FFF); }
__device__ inline __half __hfma(__half a, __half b, __half c) {
  __half sum;
  asm("fma.rn.f16 %0, %1, %2, %3;" : "=h"(sum.__bits) : "h"(a.__bits), "h"(b.__bits), "h"(c.__bits));
  return sum;
}
