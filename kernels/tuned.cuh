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

// A load that asks the L2 cache to evict it last. It pays in kernels that mostly write.
__device__ __forceinline__ uint4 load_and_keep(const uint4* address) {
#if __CUDA_ARCH__ >= 800
    unsigned long long policy;
    uint4 v;
    asm("createpolicy.fractional.L2::evict_last.b64 %0, 1.0;" : "=l"(policy));
    asm("ld.global.nc.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
        : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
        : "l"(address), "l"(policy));
    return v;
#else
    return *address;
#endif
}
