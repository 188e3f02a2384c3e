// One thread writes one output pixel, in each of the three colour planes.
// Outside the picture that is the padding. Inside, it is a blend of the four nearest input pixels.
#include "letterbox.cuh"

template <typename Out>
__global__ void letterbox(const unsigned char* x, Out* y, long long count, int height, int width,
                          int out_height, int out_width, int top, int left, int rows, int columns,
                          int padding, float divisor, bool swap) {
    long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;

    long long plane = (long long)out_height * out_width;
    long long frame = i / plane;
    int pixel = i % plane;
    int row = pixel / out_width - top;
    int column = pixel % out_width - left;

    float colour[3] = {(float)padding, (float)padding, (float)padding};
    if (row >= 0 && row < rows && column >= 0 && column < columns) {
        Taps down = taps(row, height, rows);
        Taps across = taps(column, width, columns);
        const unsigned char* upper = x + (frame * height + down.first) * width * 3;
        const unsigned char* lower = x + (frame * height + down.second) * width * 3;
        for (int c = 0; c < 3; c++) {
            float above = blend_along(upper + c, across);
            float below = blend_along(lower + c, across);
            colour[c] = blend(above, below, down.fraction);
        }
    }
    for (int c = 0; c < 3; c++)
        y[(frame * 3 + (swap ? 2 - c : c)) * plane + pixel] = Out(colour[c] / divisor);
}
