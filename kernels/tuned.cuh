// What the tuned kernels share.
#pragma once
#include <cuda_fp16.h>

// Neighbouring values that are loaded or stored with one instruction.
template <typename T, int N> struct alignas(N * sizeof(T)) Pack { T at[N]; };

// The same choice as in max_pool.cu. Met in the same order, values give the same bits.
template <typename T> __device__ __forceinline__ T larger(T best, T value) {
    return value > best || value != value ? value : best;
}
