// One thread writes two neighbouring pixels with one store for each colour, in each row of a band.
// A block takes a whole band, so no thread divides to find its frame or its row.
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
    int plane = out_height * out_width;
    int start = (int)blockIdx.x * BAND - top;  // the band's first row, counted in the picture
    float gain = __fdividef(1, divisor);
    y += frame * 3 * plane + blockIdx.x * BAND * out_width;
    if (start + BAND <= 0 || start >= rows) return fill(y, BAND * out_width, plane, padding * gain);

    x += frame * height * width * 3;
    unsigned row_bytes = width * 3;
    Taps down[BAND];
    const unsigned char* inputs[2 * BAND];  // the upper and the lower row for each of the band's
    for (int r = 0; r < BAND; r++) {
        down[r] = taps(min(max(start + r, 0), rows - 1), height, rows);
        inputs[2 * r] = x + down[r].first * row_bytes;
        inputs[2 * r + 1] = x + down[r].second * row_bytes;
    }
    if (STAGED) stage(inputs, row_bytes / 16);

    Out* first = swap ? y + 2LL * plane : y;  // where the first colour goes
    int step = swap ? -plane : plane;
    for (int pair = threadIdx.x; pair < out_width / 2; pair += blockDim.x) {
        Pack<Out, 2> out[BAND][3];
        for (int k = 0; k < 2; k++) {
            int column = 2 * pair + k - left;
            Taps across = taps(min(max(column, 0), columns - 1), width, columns);
            for (int r = 0; r < BAND; r++) {
                bool inside = column >= 0 && column < columns && start + r >= 0 && start + r < rows;
                for (int c = 0; c < 3; c++) {
                    float above = blend_along(inputs[2 * r] + c, across);
                    float below = blend_along(inputs[2 * r + 1] + c, across);
                    float colour = blend(above, below, down[r].fraction);
                    out[r][c].at[k] = Out((inside ? colour : padding) * gain);
                }
            }
        }
        for (int r = 0; r < BAND; r++)
            for (int c = 0; c < 3; c++)
                ((Pack<Out, 2>*)(first + (long long)c * step + r * out_width))[pair] = out[r][c];
    }
}
