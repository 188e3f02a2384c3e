// One thread writes one output pixel, copied from the input pixel under it.
// The division is done in float32 on purpose: in double, some scales pick other pixels.
#include <cuda_fp16.h>

template <typename T>
__global__ void resize_nearest(const T* x, T* y, long long count, long long height, long long width,
                               long long out_height, long long out_width, float scale) {
    long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;

    long long out_column = i % out_width;
    long long out_row = i / out_width % out_height;
    long long plane = i / out_width / out_height;

    long long row = min((long long)((float)out_row / scale), height - 1);
    long long column = min((long long)((float)out_column / scale), width - 1);
    y[i] = x[(plane * height + row) * width + column];
}
