// What the letterbox kernels share: finding the input pixels around an output pixel.
#pragma once
#include <cuda_fp16.h>

// Two neighbouring input pixels along one axis, and how far from the first to the second to go.
struct Taps {
    int first, second;
    float fraction;
};

// The centre of pixel `i` of `scaled` lies at (i + 1/2) * size / scaled - 1/2 in the input.
// That is worked out in whole numbers, because a float would lose the fraction in a large frame.
__device__ inline Taps taps(unsigned i, unsigned size, unsigned scaled) {
    unsigned steps = 2 * scaled;  // in one input pixel
    unsigned position = max((2 * i + 1) * size, scaled) - scaled;
    unsigned first = position / steps;
    unsigned rest = position - first * steps;
    unsigned second = rest ? min(first + 1, size - 1) : first;  // no share, so no need to load it
    return {(int)first, (int)second, __fdividef(rest, steps)};
}

__device__ inline float blend(float first, float second, float fraction) {
    return first + (second - first) * fraction;
}

// One channel of a row, between two of its pixels. They are three bytes each.
__device__ inline float blend_along(const unsigned char* row, Taps across) {
    return blend(row[across.first * 3], row[across.second * 3], across.fraction);
}
