// What the deformable kernels share: where a point lies in the image.
#pragma once
#include <cuda_fp16.h>

// From -1 and 1 at the image's outer edges, to pixels. Whatever is far outside comes to just
// outside, where it fits an int. So does NaN, which fmaxf passes over.
__device__ inline float in_pixels(float coordinate, int size) {
    return fminf(fmaxf(coordinate * (size / 2.f) + (size - 1) / 2.f, -2), size);
}
