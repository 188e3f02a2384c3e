// A team of threads takes one digit through the whole network, with its feature maps in shared memory.
// One thread computes a whole pooling window for a few channels, in registers: each value that it loads
// feeds many multiplications, and the convolution's output is never stored at all.
#include "tuned.cuh"

// Adds one input plane's share to the sums of a POOL x POOL window, for CHANNELS of the OUT channels.
template <int POOL, int CHANNELS, int OUT, int PITCH>
__device__ __forceinline__ void convolve(const float* corner, const float* weights,
                                         float (&sums)[POOL * POOL][CHANNELS]) {
    float patch[POOL + 4][POOL + 4];
#pragma unroll
    for (int i = 0; i < (POOL + 4) * (POOL + 4); i++)
        patch[i / (POOL + 4)][i % (POOL + 4)] = corner[i / (POOL + 4) * PITCH + i % (POOL + 4)];
#pragma unroll
    for (int tap = 0; tap < 25; tap++) {
        Pack<float, CHANNELS> weight = *(const Pack<float, CHANNELS>*)(weights + tap * OUT);
#pragma unroll
        for (int p = 0; p < POOL * POOL; p++)
#pragma unroll
            for (int c = 0; c < CHANNELS; c++)
                sums[p][c] += patch[p / POOL + tap / 5][p % POOL + tap % 5] * weight.at[c];
    }
}

// Convolution, ReLU and pooling for one cell of the output, from IN planes of PITCH x PITCH values.
template <int POOL, int CHANNELS, int IN, int OUT, int PITCH>
__device__ __forceinline__ void cell(const float* corner, const float* weights, const float* bias,
                                     float* y, int y_plane) {
    float sums[POOL * POOL][CHANNELS];
#pragma unroll
    for (int i = 0; i < POOL * POOL * CHANNELS; i++) sums[i / CHANNELS][i % CHANNELS] = bias[i % CHANNELS];
#pragma unroll 1
    for (int in = 0; in < IN; in++)
        convolve<POOL, CHANNELS, OUT, PITCH>(corner + in * PITCH * PITCH, weights + in * 25 * OUT, sums);
#pragma unroll
    for (int c = 0; c < CHANNELS; c++) {
        float best = 0;
#pragma unroll
        for (int p = 0; p < POOL * POOL; p++) best = larger(best, sums[p][c]);
        y[c * y_plane] = best;
    }
}

// A block has DIGITS teams. In the second layer a team's threads cover 16 cells x 16 channels.
template <int DIGITS, int CHANNELS>
__device__ __forceinline__ void network(const float* x, float* logits, long long count, const float* conv1,
                                        const float* bias1, const float* conv2, const float* bias2,
                                        const float* dense, const float* bias3) {
    constexpr int TEAM = 256 / CHANNELS, THREADS = DIGITS * TEAM;
    constexpr int PITCH = 17;  // the 16 columns in use, and one more against bank conflicts
    __shared__ Pack<float, 4> weights1[200 / 4], weights2[3200 / 4];
    __shared__ float images[DIGITS][32 * 32], pooled[DIGITS][8 * PITCH * PITCH], features[DIGITS][256];
    int team = threadIdx.x / TEAM, member = threadIdx.x % TEAM;
    long long n = (long long)blockIdx.x * DIGITS + team;

#pragma unroll
    for (int first = 0; first < 32 * 32; first += TEAM) {  // with a border of zeros: the padding
        unsigned row = (first + member) / 32 - 2, column = member % 32 - 2;
        images[team][first + member] = n < count && row < 28 && column < 28 ? x[n * 784 + row * 28 + column] : 0;
    }
    if (threadIdx.x < 200 / 4) weights1[threadIdx.x] = ((const Pack<float, 4>*)conv1)[threadIdx.x];
#pragma unroll
    for (int first = 0; first < 3200 / 4; first += THREADS)
        if (first + threadIdx.x < 3200 / 4)
            weights2[first + threadIdx.x] = ((const Pack<float, 4>*)conv2)[first + threadIdx.x];
    for (int i = member; i < 8 * PITCH * PITCH; i += TEAM) pooled[team][i] = 0;
    __syncthreads();

    for (int job = threadIdx.x; job < DIGITS * 2 * 196; job += THREADS) {
        int digit = job / 392, channel = job / 196 % 2 * 4, row = job % 196 / 14, column = job % 14;
        cell<2, 4, 1, 8, 32>(&images[digit][2 * row * 32 + 2 * column], (float*)weights1 + channel, bias1 + channel,
                             &pooled[digit][(channel * PITCH + row + 2) * PITCH + column + 2], PITCH * PITCH);
    }
    __syncthreads();

    int channel = member / 16 * CHANNELS, row = member / 4 % 4, column = member % 4;
    cell<3, CHANNELS, 8, 16, PITCH>(&pooled[team][3 * row * PITCH + 3 * column], (float*)weights2 + channel,
                                    bias2 + channel, &features[team][channel * 16 + member % 16], 16);
    __syncthreads();

    int digit = threadIdx.x % 10, owner = threadIdx.x / 10;  // all the dense sums fit in one warp
    n = (long long)blockIdx.x * DIGITS + owner;
    if (owner >= DIGITS || n >= count) return;
    float sum = bias3[digit];
#pragma unroll 16
    for (int i = 0; i < 256; i += 4) {
        Pack<float, 4> weight = *(const Pack<float, 4>*)(dense + digit * 256 + i);
#pragma unroll
        for (int k = 0; k < 4; k++) sum += features[owner][i + k] * weight.at[k];
    }
    logits[n * 10 + digit] = sum;
}

__global__ void __launch_bounds__(256) digit_net_few(
    const float* __restrict__ x, float* __restrict__ logits, long long count, const float* conv1,
    const float* bias1, const float* conv2, const float* bias2, const float* dense, const float* bias3) {
    network<1, 1>(x, logits, count, conv1, bias1, conv2, bias2, dense, bias3);
}

__global__ void __launch_bounds__(128, 5) digit_net_many(
    const float* __restrict__ x, float* __restrict__ logits, long long count, const float* conv1,
    const float* bias1, const float* conv2, const float* bias2, const float* dense, const float* bias3) {
    network<2, 4>(x, logits, count, conv1, bias1, conv2, bias2, dense, bias3);
}
