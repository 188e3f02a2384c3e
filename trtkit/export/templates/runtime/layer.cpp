#include "layer.h"

namespace trtkit {
namespace {

constexpr int kAlignment = 256;  // as of CUDA's own allocations

template <class List, class T> bool contains(List const& list, T item) {
    return std::find(list.begin(), list.end(), item) != list.end();
}

Values take_absent(Description const& description, std::vector<Field>& given) {
    auto const is_it = [](Field const& field) { return field.name == kAbsent; };
    auto const found = std::find_if(given.begin(), given.end(), is_it);
    if (found == given.end()) return {};
    Values const positions = found->values;
    given.erase(found);
    for (double position : positions)
        if (!contains(description.optional_inputs, position))
            refuse("an input that it needs is left out");
    return positions;
}

void require_no_negative(Shape const& shape) {
    for (int axis = 0; axis < shape.rank; axis++)
        if (known(shape[axis]) && shape[axis] < 0)
            refuse("it would make a tensor of shape " + text_of(shape));
}

}  // namespace

GpuMemory allocate(size_t bytes) {
    void* memory = nullptr;
    check_cuda(cudaMalloc(&memory, std::max<size_t>(bytes, 1)));
    return GpuMemory(memory);
}

Layer::Layer(Description const& description, std::vector<Field> given, bool use_defaults)
    : description(description),
      absent(take_absent(description, given)),
      fields(description.fields, given, use_defaults),
      rules(description.make(fields)) {
    rules->validate();
}

template <class List, class T> List Layer::with_gaps(List const& given, T const& nothing) const {
    List all;
    int used = 0;
    for (int position = 0; position < description.inputs; position++) {
        bool const is_given = !contains(absent, position) && used < given.size();
        if (!is_given && !contains(description.optional_inputs, position))
            refuse("an input that it needs is left out");
        all.add(is_given ? given[used++] : nothing);
    }
    if (used < given.size()) refuse("it is given too many inputs");
    return all;
}

Types Layer::output_types(Types const& inputs) const {
    Types outputs = rules->types(with_gaps(inputs, Type::kNone));
    if (!description.bounded_outputs.empty()) outputs.add(Type::kInt32);
    return outputs;
}

Shapes Layer::output_shapes(Shapes const& inputs) const {
    Shapes outputs = rules->shapes(with_gaps(inputs, Shape()));
    for (Shape const& shape : outputs) require_no_negative(shape);
    for (int position : description.bounded_outputs)
        if (outputs[position].rank == 0) refuse("a bounded output needs a first axis");
    if (!description.bounded_outputs.empty()) outputs.add(dims());
    return outputs;
}

Tensors Layer::scratch(Shapes const& inputs, int64_t start, int64_t& end) const {
    Tensors placed;
    Size next = start;
    for (Tensor tensor : rules->scratch(with_gaps(inputs, Shape()))) {
        require_no_negative(tensor);
        tensor.address = next;
        placed.add(tensor);
        next = next + ceil_div(tensor.nbytes(), kAlignment) * kAlignment;
    }
    end = next.value();
    return placed;
}

int64_t Layer::workspace_bytes(Shapes const& inputs) const {
    int64_t end;
    scratch(inputs, 0, end);
    return end;
}

void Layer::upload_weights() {
    for (auto& [name, tensor] : fields.on_gpu) {
        if (tensor.address != 0) continue;
        Values const& values = fields.values(name);
        std::vector<float> const floats(values.begin(), values.end());
        size_t const bytes = floats.size() * sizeof(float);
        void* const place = memory_.emplace_back(allocate(bytes)).get();
        check_cuda(cudaMemcpy(place, floats.data(), bytes, cudaMemcpyHostToDevice));
        check_cuda(cudaStreamSynchronize(nullptr));  // other streams do not wait for the copy
        tensor.address = reinterpret_cast<int64_t>(place);
    }
}

Tensors Layer::bind(Tensors const& inputs, Tensors const& outputs, int64_t workspace) const {
    Types given_types;
    Shapes given_shapes;
    for (Tensor const& input : inputs) {
        given_types.add(input.type);
        given_shapes.add(input);
    }
    Types const types = output_types(given_types);
    Shapes const shapes = output_shapes(given_shapes);

    Tensors all = with_gaps(inputs, Tensor());
    for (int n = 0; n < shapes.size(); n++) {
        Shape offered = outputs[n];
        if (contains(description.bounded_outputs, n)) offered.sizes[0] = shapes[n][0];
        if (offered != shapes[n] || outputs[n].type != types[n])
            refuse("output " + std::to_string(n) + " is not as its rules give it");
        all.add({shapes[n], types[n], outputs[n].address});
    }
    int64_t end;
    for (Tensor const& tensor : scratch(given_shapes, workspace, end)) all.add(tensor);
    return all;
}

void Layer::run(int preferred, Queue& queue, Tensors const& tensors) const {
    for (auto const& [name, tensor] : fields.on_gpu)
        if (queue.mode == Queue::kRun && tensor.address == 0)
            refuse("its weights are not on the GPU yet");
    if (preferred > 0 && rules->run(preferred - 1, queue, tensors)) return;
    for (int tactic = int(description.tactics.size()) - 1; tactic >= 0; tactic--)
        if (rules->run(tactic, queue, tensors)) return;
    refuse("no tactic suits these tensors");
}

std::vector<Field> Layer::saved() const {
    std::vector<Field> all = fields.all;
    if (!absent.empty()) all.push_back({kAbsent, Storage::kInt32, absent});
    return all;
}

}  // namespace trtkit
