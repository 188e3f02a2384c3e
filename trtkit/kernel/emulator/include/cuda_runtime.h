// The part of CUDA C++ that the emulator understands, as plain C++. nvcc never sees this file.
#pragma once
#include <assert.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <type_traits>

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ thread_local  // a CPU thread runs one block at a time

#define TRTKIT_VECTORS(name, T)                                                           \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                    \
    struct name##3 { T x, y, z; };                                                        \
    struct alignas(sizeof(T) < 8 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };         \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }                            \
    inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }                    \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
TRTKIT_VECTORS(char, signed char) TRTKIT_VECTORS(uchar, unsigned char)
TRTKIT_VECTORS(short, short) TRTKIT_VECTORS(ushort, unsigned short)
TRTKIT_VECTORS(int, int) TRTKIT_VECTORS(uint, unsigned)
TRTKIT_VECTORS(longlong, long long) TRTKIT_VECTORS(ulonglong, unsigned long long)
TRTKIT_VECTORS(float, float) TRTKIT_VECTORS(double, double)

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

static thread_local uint3 threadIdx, blockIdx;
static thread_local dim3 blockDim, gridDim;
constexpr int warpSize = 32;

inline void __syncthreads();  // in grid.h
inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence_block() {}

// Blocks run on several CPU threads, so this has to be really atomic.
template <class T, class Change> T trtkit_atomic(T* address, Change change) {
    T old, next;
    __atomic_load(address, &old, __ATOMIC_RELAXED);
    do next = change(old);
    while (!__atomic_compare_exchange(address, &old, &next, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    return old;
}
#define TRTKIT_ATOMIC(name, result)                                   \
    template <class T> T name(T* address, std::decay_t<T> value) {    \
        return trtkit_atomic(address, [=](T old) { return result; }); \
    }
TRTKIT_ATOMIC(atomicAdd, old + value) TRTKIT_ATOMIC(atomicSub, old - value) TRTKIT_ATOMIC(atomicExch, value)
TRTKIT_ATOMIC(atomicMax, old > value ? old : value) TRTKIT_ATOMIC(atomicMin, old < value ? old : value)

// The same overloads as on the GPU, so that max(x, 0) with a float x is refused here too. NaN loses.
#define TRTKIT_MIN_MAX(A, B)                                                     \
    inline auto min(A a, B b) -> decltype(a + b) { return b < a || a != a ? b : a; } \
    inline auto max(A a, B b) -> decltype(a + b) { return b > a || a != a ? b : a; }
#define TRTKIT_MIN_MAX_PAIR(A, B) TRTKIT_MIN_MAX(A, A) TRTKIT_MIN_MAX(A, B) TRTKIT_MIN_MAX(B, A) TRTKIT_MIN_MAX(B, B)
TRTKIT_MIN_MAX_PAIR(int, unsigned) TRTKIT_MIN_MAX_PAIR(long, unsigned long)
TRTKIT_MIN_MAX_PAIR(long long, unsigned long long) TRTKIT_MIN_MAX_PAIR(float, double)

template <class To, class From> To trtkit_bits(From from) {
    To to;
    memcpy((void*)&to, &from, sizeof to);
    return to;
}
inline int __float_as_int(float x) { return trtkit_bits<int>(x); }
inline unsigned __float_as_uint(float x) { return trtkit_bits<unsigned>(x); }
inline float __int_as_float(int x) { return trtkit_bits<float>(x); }
inline float __uint_as_float(unsigned x) { return trtkit_bits<float>(x); }
inline int __float2int_rn(float x) { return (int)nearbyintf(x); }

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned choice) {
    unsigned long long bytes = (unsigned long long)high << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; i++) result |= (bytes >> 8 * (choice >> 4 * i & 7) & 0xff) << 8 * i;
    return result;
}
inline unsigned __vmaxs2(unsigned a, unsigned b) {
    return (unsigned short)max((short)a, (short)b) | (unsigned)max((short)(a >> 16), (short)(b >> 16)) << 16;
}

template <class T> T __ldg(const T* address) { return *address; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdividef(float a, float b) { return a / b; }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
#define __expf expf
#define __logf logf
#define __powf powf
#define __sinf sinf
#define __cosf cosf
