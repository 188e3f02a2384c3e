// One thread writes two neighbouring pixels with one store for each colour, in each row of a band.
// A block takes a whole band, so no thread divides to find out where it is.
#include "letterbox.cuh"
#include "tuned.cuh"

template <typename Out>
__device__ void fill(Out* y, int count, size_t plane, float value) {
    constexpr int N = 16 / sizeof(Out);
    Pack<Out, N> grey;
    for (int k = 0; k < N; k++) grey.at[k] = Out(value);
    for (int i = threadIdx.x; i < count / N; i += blockDim.x)
        for (int c = 0; c < 3; c++) ((Pack<Out, N>*)(y + c * plane))[i] = grey;
}

// Copies rows into shared memory 16 bytes at a time, and points `rows` at the copies.
// All of a thread's loads start before its first store, so that they wait for memory together.
template <int N>
__device__ void stage(const unsigned char* (&rows)[N], int packs) {
    extern __shared__ uint4 tile[];
    for (int p = threadIdx.x; p < packs; p += blockDim.x) {
        uint4 loaded[N];
        for (int r = 0; r < N; r++) loaded[r] = __ldg((const uint4*)rows[r] + p);
        for (int r = 0; r < N; r++) tile[r * packs + p] = loaded[r];
    }
    for (int r = 0; r < N; r++) rows[r] = (const unsigned char*)(tile + r * packs);
    __syncthreads();
}

template <typename Out, int BAND, bool STAGED>
__global__ void letterbox_bands(const unsigned char* __restrict__ x, Out* __restrict__ y,
                                int height, int width, int out_height, int out_width, int top,
                                int left, int rows, int columns, int padding, float divisor,
                                bool swap) {
    size_t frame = blockIdx.y;
    size_t plane = (size_t)out_height * out_width;
    int start = (int)blockIdx.x * BAND - top;  // the band's first row, counted in the picture
    float gain = 1 / divisor;
    y += frame * 3 * plane + blockIdx.x * BAND * out_width;
    if (start + BAND <= 0 || start >= rows) return fill(y, BAND * out_width, plane, padding * gain);

    Taps down[BAND];
    const unsigned char* inputs[2 * BAND];  // the upper and the lower row for each of the band's
    for (int r = 0; r < BAND; r++) {
        down[r] = taps(min(max(start + r, 0), rows - 1), height, rows);
        inputs[2 * r] = x + (frame * height + down[r].first) * width * 3;
        inputs[2 * r + 1] = x + (frame * height + down[r].second) * width * 3;
    }
    if (STAGED) stage(inputs, width * 3 / 16);

    for (int pair = threadIdx.x; pair < out_width / 2; pair += blockDim.x) {
        Taps across[2];
        bool inside[2];
        for (int k = 0; k < 2; k++) {
            int column = 2 * pair + k - left;
            inside[k] = column >= 0 && column < columns;
            across[k] = taps(inside[k] ? column : 0, width, columns);
        }
#pragma unroll
        for (int r = 0; r < BAND; r++) {
            bool row_inside = start + r >= 0 && start + r < rows;
            for (int c = 0; c < 3; c++) {
                Pack<Out, 2> out;
                for (int k = 0; k < 2; k++) {
                    float above = blend_along(inputs[2 * r] + c, across[k]);
                    float below = blend_along(inputs[2 * r + 1] + c, across[k]);
                    float colour = blend(above, below, down[r].fraction);
                    out.at[k] = Out((row_inside && inside[k] ? colour : padding) * gain);
                }
                ((Pack<Out, 2>*)(y + (swap ? 2 - c : c) * plane + r * out_width))[pair] = out;
            }
        }
    }
}
