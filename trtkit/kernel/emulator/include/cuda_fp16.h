// __half for the emulator: 16 bits in memory, with arithmetic done in float and rounded back.
#pragma once
#include "cuda_runtime.h"

struct __half {
    unsigned short bits;

    __half() = default;
    __half(float value) {
        float size = fabsf(value);
        unsigned raw = __float_as_uint(size);
        if (size != size) bits = 0x7fff;
        else if (size >= 65520.f) bits = 0x7c00;                         // rounds to infinity
        else if (size < 0x1p-14f) bits = __float2int_rn(size * 0x1p24f);  // subnormal: a count of 2^-24
        else bits = (raw + 0xfff + (raw >> 13 & 1) - (112 << 23)) >> 13;  // to nearest, ties to even
        bits |= __float_as_uint(value) >> 16 & 0x8000;
    }
    operator float() const {
        unsigned size = bits & 0x7fff, sign = unsigned(bits & 0x8000) << 16;
        if (size < 0x400) return sign ? size * -0x1p-24f : size * 0x1p-24f;
        return __uint_as_float(sign | ((size << 13) + ((size >= 0x7c00 ? 224 : 112) << 23)));
    }
    __half operator-() const { return -float(*this); }
};
struct alignas(4) __half2 { __half x, y; };
using half = __half;
using half2 = __half2;

inline float __half2float(__half a) { return a; }
inline __half __float2half(float a) { return a; }
inline __half __float2half_rn(float a) { return a; }
inline float2 __half22float2(__half2 a) { return {a.x, a.y}; }
inline __half2 __floats2half2_rn(float x, float y) { return {x, y}; }

#define TRTKIT_ARITHMETIC(op, name)                                                                   \
    inline __half operator op(const __half& a, const __half& b) { return float(a) op float(b); }      \
    inline __half2 operator op(const __half2& a, const __half2& b) { return {a.x op b.x, a.y op b.y}; } \
    inline __half& operator op##=(__half& a, const __half& b) { return a = a op b; }                  \
    inline __half name(__half a, __half b) { return a op b; }                                         \
    inline __half2 name##2(__half2 a, __half2 b) { return a op b; }
TRTKIT_ARITHMETIC(+, __hadd) TRTKIT_ARITHMETIC(-, __hsub)
TRTKIT_ARITHMETIC(*, __hmul) TRTKIT_ARITHMETIC(/, __hdiv)

#define TRTKIT_COMPARISON(op) \
    inline bool operator op(const __half& a, const __half& b) { return float(a) op float(b); }
TRTKIT_COMPARISON(<) TRTKIT_COMPARISON(<=) TRTKIT_COMPARISON(==)
TRTKIT_COMPARISON(>) TRTKIT_COMPARISON(>=) TRTKIT_COMPARISON(!=)

inline bool __hgt(__half a, __half b) { return a > b; }
inline bool __hlt(__half a, __half b) { return a < b; }
inline bool __hisnan(__half a) { return a != a; }
inline __half __habs(__half a) { return fabsf(a); }
inline __half __hmax(__half a, __half b) { return fmaxf(a, b); }
inline __half __hmin(__half a, __half b) { return fminf(a, b); }
inline __half __hmax_nan(__half a, __half b) { return b > a || b != b ? b : a; }
inline __half2 __hmax2_nan(__half2 a, __half2 b) { return {__hmax_nan(a.x, b.x), __hmax_nan(a.y, b.y)}; }
