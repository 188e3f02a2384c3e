#include "fields.h"

#include <charconv>

namespace trtkit {
namespace {

// The float32 nearest to 0.7 stands for 0.7 and not for 0.699999988, as it does in Python.
double shortest(double stored) {
    char text[32];
    auto const format = std::chars_format::scientific;
    char const* end = std::to_chars(text, text + sizeof text, float(stored), format).ptr;
    std::from_chars(text, end, stored);
    return stored;
}

Field checked(Declared const& declared, Field field) {
    std::string const label = "the field " + field.name;
    bool const int_for_float =
        field.storage == Storage::kInt32 && declared.storage == Storage::kFloat32;
    if (field.storage != declared.storage && !int_for_float && !field.values.empty())
        refuse(label + " has the wrong type");
    if (declared.length != kAnyLength && field.values.size() != size_t(declared.length))
        refuse(label + " needs " + std::to_string(declared.length) + " value(s), not " +
               std::to_string(field.values.size()));
    for (double& value : field.values) {
        if (declared.storage == Storage::kInt32 && (value < INT32_MIN || value > INT32_MAX))
            refuse(label + " does not fit in an int32");
        if (declared.storage != Storage::kFloat32) continue;
        bool const overflows = std::isfinite(value) && !std::isfinite(float(value));
        if (overflows || (int_for_float && float(value) != value))
            refuse(label + " does not fit in a float32");
        value = float(value);
    }
    field.storage = declared.storage;
    return field;
}

template <class Named> auto is_called(std::string_view name) {
    return [name](Named const& each) { return name == each.name; };
}

}  // namespace

Fields::Fields(std::vector<Declared> const& declared, std::vector<Field> const& given,
               bool use_defaults) {
    for (Field const& field : given) {
        if (std::none_of(declared.begin(), declared.end(), is_called<Declared>(field.name)))
            refuse("it has no field called " + field.name);
        if (std::count_if(given.begin(), given.end(), is_called<Field>(field.name)) > 1)
            refuse("the field " + field.name + " is given twice");
    }
    for (Declared const& each : declared) {
        auto const found = std::find_if(given.begin(), given.end(), is_called<Field>(each.name));
        if (found != given.end())
            all.push_back(checked(each, *found));
        else if (each.by_default && use_defaults)
            all.push_back(checked(each, {each.name, each.storage, *each.by_default}));
        else
            refuse(std::string("the field ") + each.name + " is missing");
    }
}

Values const& Fields::values(std::string_view name) const {
    auto const found = std::find_if(all.begin(), all.end(), is_called<Field>(name));
    if (found == all.end()) refuse("it has no field called " + std::string(name));
    return found->values;
}

Tuple<Size> Fields::ints(char const* name) const {
    Tuple<Size> items;
    for (double value : values(name)) items.push_back(whole(value));
    return items;
}

Tuple<double> Fields::floats(char const* name) const {
    Tuple<double> items;
    for (double value : values(name)) items.push_back(shortest(value));
    return items;
}

std::string Fields::text(char const* name) const {
    std::string bytes;
    for (double value : values(name)) bytes += char(int(value));
    return bytes;
}

Tensor const& Fields::weights(char const* name) {
    return on_gpu[name] = Tensor{dims(values(name).size()), Type::kFloat, 0};
}

}  // namespace trtkit
