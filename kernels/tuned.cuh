// What the tuned kernels share.
#pragma once
#include <cuda_fp16.h>

// Neighbouring values that are loaded or stored with one instruction.
template <typename T, int N> struct alignas(N * sizeof(T)) Pack { T at[N]; };

// The same bits as another type.
template <typename To, typename From> __device__ __forceinline__ To as(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

// As in max_pool.cu, NaN wins.
__device__ __forceinline__ float larger(float best, float value) {
    return value > best || value != value ? value : best;
}
