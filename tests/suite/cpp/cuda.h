// What printed CUDA uses of CUDA, for a C++ compiler.
#pragma once

#define __device__
#define __global__
#define __constant__ const
#define __forceinline__ inline

inline struct {
    unsigned x;
} threadIdx, blockIdx, blockDim;
