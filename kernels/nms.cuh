// What the NMS kernels share: which box comes first, and when two boxes overlap.
#pragma once
#include <cuda_fp16.h>

constexpr int DROPPED = -1;  // in place of a box's index

// A whole number that rises with the score, for every float. NaN is highest, as in PyTorch.
// It is 0 for a score that misses the threshold. A threshold of minus infinity drops nothing.
__device__ inline unsigned key_of(float score, float threshold) {
    if (threshold > -INFINITY && !(score > threshold)) return 0;
    if (score != score) return 0xffffffff;
    unsigned size = __float_as_uint(fabsf(score));
    return score < 0 ? 0x80000000 - size : 0x80000000 + size;
}

// The higher key goes first, and of equal keys the lower index.
__device__ inline bool goes_before(unsigned key, int index, unsigned other_key, int other_index) {
    return key > other_key || (key == other_key && index < other_index);
}

struct alignas(16) Box {
    float left, top, right, bottom;
};

template <typename T> __device__ Box box_at(const T* boxes, long long index) {
    const T* corners = boxes + 4 * index;
    return {(float)corners[0], (float)corners[1], (float)corners[2], (float)corners[3]};
}

// __fmul_rn is never fused with a later sum, whose other rounding could tip a close comparison.
__device__ inline float area(Box box) {
    return __fmul_rn(box.right - box.left, box.bottom - box.top);
}

// Whether the intersection, as a share of the union, is above the threshold.
__device__ inline bool overlap(Box a, Box b, float threshold) {
    Box both = {fmaxf(a.left, b.left), fmaxf(a.top, b.top),
                fminf(a.right, b.right), fminf(a.bottom, b.bottom)};
    if (both.right <= both.left || both.bottom <= both.top) return false;
    return area(both) / (area(a) + area(b) - area(both)) > threshold;
}
