// One thread finds one output value: the largest in its window of the input.
// The window is clipped to the image, so padding is never a candidate.
#include <cuda_fp16.h>

template <typename T>
__global__ void max_pool(const T* x, T* y, long long count,
                         long long height, long long width, long long out_height, long long out_width,
                         int kernel_h, int kernel_w, int stride_h, int stride_w, int pad_h, int pad_w) {
    long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;  // an int would overflow at 2^31
    if (i >= count) return;

    long long out_column = i % out_width;
    long long out_row = i / out_width % out_height;
    const T* image = x + i / out_width / out_height * height * width;

    long long top = out_row * stride_h - pad_h, left = out_column * stride_w - pad_w;
    long long bottom = min(top + kernel_h, height), right = min(left + kernel_w, width);
    top = max(top, 0LL);
    left = max(left, 0LL);

    T best = image[top * width + left];  // starting from 0 would hide negative values
    for (long long row = top; row < bottom; row++)
        for (long long column = left; column < right; column++) {
            T value = image[row * width + column];
            best = value > best ? value : best;
            if (value != value) best = value;  // only NaN differs from itself
        }
    y[i] = best;
}
