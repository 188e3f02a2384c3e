// One thread writes one output value, from the same place in the template.
// A single launch fills the whole batch, however large it is.
#include <cuda_fp16.h>

template <typename T>
__global__ void batch_tile(const T* pattern, T* y, long long count, long long pattern_size) {
    long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) y[i] = pattern[i % pattern_size];
}
