// Stride-2 pooling of even-sized images. One thread loads a pack from each row of its windows and stores
// half a pack, for a few output rows. Blocks are shaped like the rows, so finding a column takes no division.
#include "tuned.cuh"

constexpr int POOL_BYTES = 32;  // per thread and window row: enough loads in flight to keep memory busy

// Narrow types move so few bytes that arithmetic would be the limit, so a 32-bit register works on two
// outputs at once. `even` and `odd` take a Group of inputs apart by column. `previous` gives the odd
// columns one output earlier, where a 3x3 window starts; `last` puts one value where `previous` takes it.
template <typename T> struct Lanes;

template <> struct Lanes<float> {
    using Group = uint2;
    using Out = unsigned;
    static __device__ unsigned even(Group g) { return g.x; }
    static __device__ unsigned odd(Group g) { return g.y; }
    static __device__ unsigned last(float value) { return as<unsigned>(value); }
    static __device__ unsigned previous(unsigned before, unsigned) { return before; }
    static __device__ unsigned max(unsigned a, unsigned b) { return as<unsigned>(larger(as<float>(a), as<float>(b))); }
    static __device__ Out out(unsigned lanes) { return lanes; }
};

template <> struct Lanes<__half> {
    using Group = uint2;
    using Out = unsigned;
    static __device__ unsigned even(Group g) { return __byte_perm(g.x, g.y, 0x5410); }
    static __device__ unsigned odd(Group g) { return __byte_perm(g.x, g.y, 0x7632); }
    static __device__ unsigned last(__half value) { return (unsigned)as<unsigned short>(value) << 16; }
    static __device__ unsigned previous(unsigned before, unsigned odd) { return __byte_perm(before, odd, 0x5432); }
    static __device__ unsigned max(unsigned a, unsigned b) { return as<unsigned>(__hmax2_nan(as<__half2>(a), as<__half2>(b))); }
    static __device__ Out out(unsigned lanes) { return lanes; }
};

// A value is the high byte of a 16-bit lane. Whatever is in the low byte can only break ties.
template <> struct Lanes<signed char> {
    using Group = unsigned;
    using Out = unsigned short;
    static __device__ unsigned even(Group g) { return g << 8; }
    static __device__ unsigned odd(Group g) { return g; }
    static __device__ unsigned last(signed char value) { return (unsigned)value << 24; }
    static __device__ unsigned previous(unsigned before, unsigned odd) { return __byte_perm(before, odd, 0x5432); }
    static __device__ unsigned max(unsigned a, unsigned b) { return __vmaxs2(a, b); }
    static __device__ Out out(unsigned lanes) { return __byte_perm(lanes, 0, 0x31); }
};

template <typename T, int WINDOW, int BYTES>
__device__ void pool_packs(const T* x, T* y, unsigned rows, unsigned out_height, int packs) {
    using L = Lanes<T>;
    constexpr int N = BYTES / sizeof(typename L::Group), ROWS = POOL_BYTES / BYTES, PAD = WINDOW - 2;
    using In = Pack<typename L::Group, N>;
    using Out = Pack<typename L::Out, N>;
    unsigned column = blockIdx.y * blockDim.x + threadIdx.x, first = blockIdx.x * blockDim.y * ROWS + threadIdx.y;
    if (column >= packs) return;

    // All loads come before any use. In place of padding, the edge is loaded again.
    In in[ROWS][WINDOW];
    T left[ROWS][WINDOW];
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        unsigned row = min(first + r * blockDim.y, rows - 1);
        const In* middle = (const In*)x + ((unsigned long long)row * (2u * packs) + column);
#pragma unroll
        for (int k = 0; k < WINDOW; k++) {
            const In* pack = middle + (k < PAD && row % out_height == 0 ? 0 : (k - PAD) * packs);
            in[r][k] = *pack;
            if (PAD) left[r][k] = ((const T*)pack)[column ? -1 : 0];
        }
    }
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        Out out;
        unsigned before = 0;
        if constexpr (PAD) before = L::max(L::max(L::last(left[r][0]), L::last(left[r][1])), L::last(left[r][2]));
#pragma unroll
        for (int i = 0; i < N; i++) {
            unsigned even = L::even(in[r][0].at[i]), odd = L::odd(in[r][0].at[i]);
#pragma unroll
            for (int k = 1; k < WINDOW; k++) {
                even = L::max(even, L::even(in[r][k].at[i]));
                odd = L::max(odd, L::odd(in[r][k].at[i]));
            }
            unsigned best = L::max(even, odd);
            out.at[i] = L::out(PAD ? L::max(best, L::previous(before, odd)) : best);
            before = odd;
        }
        unsigned row = first + r * blockDim.y;
        if (row < rows) ((Out*)y)[(unsigned long long)row * (unsigned)packs + column] = out;
    }
}

template <typename T, int WINDOW>
__device__ void pool(const T* x, T* y, int rows, int out_height, int packs, int pack_bytes) {
    if (pack_bytes == 16) pool_packs<T, WINDOW, 16>(x, y, rows, out_height, packs);
    else if (pack_bytes == 8) pool_packs<T, WINDOW, 8>(x, y, rows, out_height, packs);
    else if constexpr (sizeof(T) == 1) pool_packs<T, WINDOW, 4>(x, y, rows, out_height, packs);
}

template <typename T>
__global__ void max_pool_2x2(const T* __restrict__ x, T* __restrict__ y, int rows, int out_height,
                             int packs, int pack_bytes) {
    pool<T, 2>(x, y, rows, out_height, packs, pack_bytes);
}

template <typename T>
__global__ void max_pool_3x3(const T* __restrict__ x, T* __restrict__ y, int rows, int out_height,
                             int packs, int pack_bytes) {
    pool<T, 3>(x, y, rows, out_height, packs, pack_bytes);
}
