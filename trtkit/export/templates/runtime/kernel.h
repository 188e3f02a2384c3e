// A kernel's address, and what its compiler knows about its parameters.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdint.h>

#include <type_traits>

namespace trtkit {

// kNone is the type of an optional input that is left out.
enum class Type { kFloat, kHalf, kInt8, kInt32, kInt64, kUint8, kBool, kBf16, kNone };

// NumPy's letters: i and u for integers, f for floats, E for bfloat16, b for bool, V for the rest.
struct Element {
    char kind;
    int size;
};

template <class T> constexpr Element element_of() {
    if constexpr (std::is_void_v<T>) return {'V', 1};
    else if constexpr (std::is_same_v<T, bool>) return {'b', 1};
    else if constexpr (std::is_same_v<T, char>) return {'V', 1};
    else if constexpr (std::is_same_v<T, __half>) return {'f', 2};
    else if constexpr (std::is_same_v<T, __nv_bfloat16>) return {'E', 2};
    else if constexpr (std::is_floating_point_v<T>) return {'f', sizeof(T)};
    else if constexpr (std::is_integral_v<T>) return {std::is_signed_v<T> ? 'i' : 'u', sizeof(T)};
    else if constexpr (std::is_enum_v<T>) return {'i', sizeof(T)};
    else return {'V', sizeof(T)};
}

struct Parameter {
    bool is_pointer;
    Element element;  // for a pointer, what it points at
};

struct Kernel {
    char const* name = nullptr;
    void const* address = nullptr;
    Parameter const* parameters = nullptr;
    int count = 0;

    Kernel() = default;
    template <class... P>
    Kernel(char const* name, void (*function)(P...))
        : name(name), address(reinterpret_cast<void const*>(function)), count(sizeof...(P)) {
        static constexpr Parameter table[sizeof...(P) + 1] = {
            {std::is_pointer_v<P>, element_of<std::remove_cv_t<std::remove_pointer_t<P>>>()}...};
        parameters = table;
    }
};

}  // namespace trtkit
