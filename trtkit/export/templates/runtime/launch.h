// queue.launch(kernel, grid, arguments...) is kernel<<<grid, block, shared, stream>>>(arguments...)
// with every number checked against the type that the kernel declares for it.
#pragma once
#include <cuda_runtime_api.h>

#include <string_view>
#include <variant>

#include "tensor.h"

namespace trtkit {

struct Extent {
    Size x, y = 1, z = 1;
};

struct Grid {
    Extent blocks;
    Extent block;
    Size shared;
};

inline Grid blocks(Extent count, Extent block, Size shared = 0) { return {count, block, shared}; }

// Just enough blocks for this many threads.
inline Grid threads(Extent count, Extent block, Size shared = 0) {
    if (count.x < 0 || count.y < 0 || count.z < 0) refuse("a launch has a negative size");
    return {{ceil_div(count.x, block.x), ceil_div(count.y, block.y), ceil_div(count.z, block.z)},
            block,
            shared};
}

struct Pointer {
    Type type;
    int64_t address;
};

struct Argument {
    Argument(Tensor const& tensor) : value(Pointer{tensor.type, tensor.address.value()}) {}
    Argument(std::nullptr_t) : value(Pointer{Type::kNone, 0}) {}
    Argument(Size size) : value(size.value()) {}
    template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
    Argument(T number) : value(int64_t(number)) {}
    Argument(double number) : value(number) {}
    Argument(std::string_view bytes) : value(bytes) {}  // of a struct

    std::variant<Pointer, int64_t, double, std::string_view> value;
};

struct Queue {
    // Each does more than the one before. The first two need no GPU.
    enum Mode { kLog, kCheck, kLoad, kRun };

    Mode mode;
    cudaStream_t stream = nullptr;
    std::string* log = nullptr;  // gets a line for each launch

    template <class... Arguments>
    void launch(Kernel const& kernel, Grid const& grid, Arguments const&... arguments) {
        submit(kernel, grid, {Argument(arguments)...});
    }

    void submit(Kernel const& kernel, Grid const& grid, std::initializer_list<Argument> arguments);
};

void check_cuda(cudaError_t status);
bool has_gpu();

}  // namespace trtkit
