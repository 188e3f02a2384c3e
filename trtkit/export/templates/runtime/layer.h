// One use of a plugin, with its fields and weights. It needs CUDA, but not TensorRT.
#pragma once
#include "rules.h"

namespace trtkit {

constexpr char kAbsent[] = "trtkit_absent";  // a field: the optional inputs that a node skips

struct FreeOnGpu {
    void operator()(void* memory) const { cudaFree(memory); }
};
using GpuMemory = std::unique_ptr<void, FreeOnGpu>;
GpuMemory allocate(size_t bytes);

class Layer {
public:
    Layer(Description const& description, std::vector<Field> given, bool use_defaults);
    Layer(Layer const&) = delete;

    // These take the inputs that are given, and give the outputs followed by the count.
    Types output_types(Types const& inputs) const;
    Shapes output_shapes(Shapes const& inputs) const;
    int64_t workspace_bytes(Shapes const& inputs) const;

    void upload_weights();
    // All that a launch takes. Bounded outputs get their largest shape.
    Tensors bind(Tensors const& inputs, Tensors const& outputs, int64_t workspace) const;
    // With the tactic of that number, counted from 1, or else with the last one that suits.
    void run(int preferred, Queue& queue, Tensors const& tensors) const;
    std::vector<Field> saved() const;

    Description const& description;
    Values const absent;
    Fields fields;
    std::unique_ptr<Rules> const rules;

private:
    template <class List, class T> List with_gaps(List const& given, T const& nothing) const;
    Tensors scratch(Shapes const& inputs, int64_t start, int64_t& end) const;

    std::vector<GpuMemory> memory_;
};

}  // namespace trtkit
