#include "load.h"

#include <algorithm>

#include "text.h"

namespace lantern::host {
namespace {

// Only for messages, so a long one loses its middle.
std::string path_to(const std::string& parent, const std::string& name) {
    const std::string path = parent.empty() ? name : parent + "." + name;
    return path.size() <= 110 ? path : path.substr(0, 40) + "..." + path.substr(path.size() - 60);
}

[[noreturn]] void reject_sharing(const std::string& first, const std::string& second) {
    reject(quoted(first) + " and " + quoted(second) +
           " are one object or share memory, but the program needs them apart; pass a copy");
}

// Loops over a dict were unrolled in the example's order.
void require_order(const std::vector<Key>& wanted, const std::vector<Key>& keys, const std::string& path) {
    auto last = wanted.begin();
    for (const Key& key : keys) {
        if (const auto found = std::find(last, wanted.end(), key); found != wanted.end()) {
            last = found;
        } else if (std::find(wanted.begin(), last, key) != last) {
            reject(quoted(path) + " has " + quoted(last->name) + " before " + quoted(key.name) +
                   ", but the program was exported for the other order");
        }
    }
}

}  // namespace

boundary::Geometry geometry_of(const Value& tensor) {
    boundary::Geometry geometry;
    geometry.data = tensor.data;
    geometry.rank = tensor.shape.size();
    for (long axis = geometry.rank - 1, stride = tensor.dtype->bytes; axis >= 0; stride *= std::max(tensor.shape[axis--], 1L)) {
        geometry.shape[axis] = tensor.shape[axis];
        geometry.strides[axis] = stride;
    }
    return geometry;
}

bool Inputs::admits(const Layout& layout, const Input& input) {
    const Value *value = input.value, *constant = layout.object.constant;
    if (layout.kind == Kind::constant) return value && constant ? are_equal(*constant, *value) : value == constant;
    return is_instance(layout.object, input) && (!value->is_sequence() || value->items.size() == layout.children.size());
}

bool Inputs::is_instance(const NodeSpec& spec, const Input& input) {
    const Value* value = input.value;
    if (!value) return false;
    if (spec.type == Type::module && value->type == Type::dict) return true;
    return value->type == spec.type && (spec.type != Type::record || value->text == spec.text);
}

bool Inputs::read_number(const Layout& layout, const Input& input, bool exactly, Word* word) {
    const Value* value = input.value;
    if (!value || !value->is_tensor() || value->dtype != layout.object.dtype || !value->shape.empty()) return false;
    std::memcpy(word, value->data, value->dtype->bytes);
    return !exactly || (value->type == Type::number && value->is_python == layout.object.is_python);
}

bool Inputs::read_array(const Layout& layout, const Input& input, bool exactly, bool, Array& array) {
    const Value* value = input.value;
    if (!value || !(exactly ? value->type == Type::array : value->is_tensor()) || value->dtype != layout.object.dtype) return false;
    array = geometry_of(*value);
    return true;
}

Inputs::Input Inputs::item(const Input& sequence, long n) {
    return {sequence.value->items[n], path_to(sequence.path, std::to_string(n))};
}

Inputs::Input Inputs::part(const Layout& layout, const Input& container, long n) {
    return container.value->is_sequence() ? item(container, n) : field(layout.object, container, n);
}

Inputs::Input Inputs::field(const NodeSpec& spec, const Input& container, long n) {
    return {container.value->find(spec.keys[n]), path_to(container.path, spec.keys[n].name)};
}

bool Inputs::may_load_twice(const Table& first, const Table& second) {
    if (first.heap_class->is_written() || second.heap_class->is_written()) reject_sharing(first.input.path, second.input.path);
    return true;
}

Loader::Loader(Arena& arena, Pool& pool, const Plan& plan, Value* arguments, bool supplies_sources)
    : boundary::Loader<Inputs>(pool), arena_(arena), plan_(plan), supplies_sources_(supplies_sources) {
    start(plan.classes, plan.words);
    registers.resize(plan.registers);
    follow(*plan.parameters, {arguments, ""});
    for (const auto& baked : plan.baked) follow(*baked, {baked->object.constant, "a constant"});
    require_distinct_containers();
    for (const Argument& argument : arrays) {
        if (argument.written) argument.input.value->type = Type::array;
    }
    const Argument* overlapping = unite_overlapping_arrays();
    if (overlapping && !plan.inputs_overlap) reject_sharing(overlapping[0].input.path, overlapping[1].input.path);
    if (pool.device) mirror_arrays();
}

void Loader::follow(const Layout& layout, const Input& input) {
    const NodeSpec& spec = layout.object;
    if (spec.saved_in >= 0) registers[spec.saved_in] = input;
    if (spec.unread) return;
    if (is_container(layout)) follow_parts(layout, input);
    else if (!load(layout, input, spec.differentiated)) mismatch(*model.misfit.first, model.misfit.second);
}

void Loader::follow_parts(const Layout& layout, const Input& container) {
    const NodeSpec& spec = layout.object;
    Value* value = container.value;
    if (!model.admits(layout, container)) mismatch(layout, container);
    if (spec.saved_in >= 0) containers_.push_back(&layout);
    if (spec.type == Type::module) complete(layout, value);
    if (spec.type == Type::dict) require_order(spec.keys, value->keys, container.path);
    for (std::size_t n = 0; n < layout.children.size(); ++n) {
        const Layout& child = *layout.children[n];
        Input part = model.part(layout, container, n);
        // A file without metadata cannot say that two names are one object.
        if (Value* first = child.kind == Kind::known ? registers[child.index].value : nullptr; first && part.value != first) {
            if (!part.value || (part.value->is_tensor() && are_equal(*part.value, *first))) {
                part.value = first;
                value->is_sequence() ? void(value->items[n] = first) : value->set(spec.keys[n], first);
            }
        }
        follow(child, part);
    }
    for (std::size_t n = 0; spec.exact && n < value->keys.size(); ++n) {
        if (std::find(spec.keys.begin(), spec.keys.end(), value->keys[n]) != spec.keys.end()) continue;
        if (spec.type == Type::module && value->items[n]->is_source()) continue;
        reject(quoted(path_to(container.path, value->keys[n].name)) + " is not a part of what the program takes");
    }
}

// A module may come as its `state_dict`: with one name of each tied array, and without its random sources.
void Loader::complete(const Layout& layout, Value* module) {
    const std::vector<Key>& keys = layout.object.keys;
    for (std::size_t n = 0; n < layout.children.size(); ++n) {
        const Layout& child = *layout.children[n];
        if (is_container(child) && (supplies_sources_ || child.object.unread) && !module->find(keys[n])) {
            Value* source = arena_.make(child.object.type);
            *source = *child.object.constant;
            for (Value*& part : source->items) part = arena_.tensor(Type::array, part->dtype, part->shape, part->data);
            module->set(keys[n], source);
        }
        for (std::size_t first = 0; child.kind == Kind::known && first < n; ++first) {
            if (layout.children[first]->object.saved_in != child.index || module->find(keys[first])) continue;
            module->set(keys[first], module->find(keys[n]));
        }
    }
    const bool is_plain =
        std::all_of(module->keys.begin(), module->keys.end(), [](auto& key) { return key.json.empty(); });
    if (!is_plain) reject("the keys of a module must be strings");
    if (module->type == Type::dict && layout.written) {
        module->type = Type::module;
        module->text = layout.object.text;
    }
}

void Loader::require_distinct_containers() const {
    std::unordered_map<const Value*, const Layout*> seen;
    for (const Layout* layout : containers_) {
        const Input& input = registers[layout->object.saved_in];
        const Layout* first = seen.try_emplace(input.value, layout).first->second;
        if (first != layout && (first->written || layout->written)) reject_sharing(registers[first->object.saved_in].path, input.path);
        if (const auto* table = conflicting_table(input, layout->written)) reject_sharing(input.path, table->input.path);
    }
}

void Loader::mismatch(const Layout& layout, const Input& input) const {
    const Value *value = input.value, *constant = layout.kind == Kind::constant ? layout.object.constant : nullptr;
    const bool shows_value = value && constant && constant->is_tensor() && value->is_tensor() && value->shape.empty() &&
                             value->dtype == constant->dtype;
    const std::string found = !value ? "missing" : shows_value ? str_of(*value) : describe(*value);
    reject(quoted(input.path) + " is " + found + ", but the program was exported for " + wanted(layout));
}

std::string Loader::wanted(const Layout& layout) const {
    const NodeSpec& spec = plan_.spec_of(layout);
    std::string options;
    switch (layout.kind) {
        case Kind::constant:
            if (!spec.constant) return spec.text.empty() ? "nothing there" : spec.text;
            if (!spec.constant->is_tensor()) return describe(*spec.constant);
            return std::string("the ") + spec.constant->dtype->name + " " + str_of(*spec.constant);
        case Kind::known:
            return "the same object as " + quoted(registers[layout.index].path);
        case Kind::number:
        case Kind::array:
            return std::string(spec.dtype->name) + " of shape " + describe_shape(layout.sizes);
        case Kind::choice:
            for (const auto& each : layout.children) options += (options.empty() ? "" : " or ") + wanted(*each);
            return options;
        default:
            const bool has_length = is_container(layout) && (spec.type == Type::list || spec.type == Type::tuple);
            return "a " + (spec.text.empty() ? type_names[static_cast<int>(spec.type)] : spec.text) +
                   (has_length ? " of " + std::to_string(layout.children.size()) : "");
    }
}

}  // namespace lantern::host
