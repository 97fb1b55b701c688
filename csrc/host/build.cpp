#include "build.h"

#include <algorithm>

#include "text.h"

namespace lantern::host {
namespace {

// Returns the end of what it wrote. It recurses once for each axis.
char* copy_in_c_order(char* to, const char* from, long width, long rank, const Word* shape, const Word* strides) {
    if (rank == 0 || (rank == 1 && strides[0] == 1)) return std::copy_n(from, width * (rank ? shape[0] : 1), to);
    for (long n = 0; n < shape[0]; ++n)
        to = copy_in_c_order(to, from + n * strides[0] * width, width, rank - 1, shape + 1, strides + 1);
    return to;
}

}  // namespace

Value* Results::known(const Layout& layout, const Inputs::Input& input) {
    return input.value && !layout.object.keys.empty() ? input.value->find(layout.object.keys[0]) : input.value;
}

Value* Results::number(const Layout& layout, const Word* word) {
    Value* made = arena_.tensor(Type::number, layout.object.dtype, {}, word);
    made->is_python = layout.object.is_python;
    return made;
}

Value* Results::array(const Layout& layout, const boundary::ArrayWords& array) {
    if (Block* owner = ended_ ? array.owner() : nullptr; owner && owner->is_argument) {
        Value* argument = boundary::array_behind<Value>(owner);
        boundary::ArrayWords original = array;
        original.data -= boundary::shift_of(owner);
        if (argument->type == Type::array && argument->dtype == layout.object.dtype && original.lies_as(geometry_of(*argument)))
            return argument;
    }
    // What is one array in the program is one in the file.
    Value*& made = arrays_[{layout.object.dtype, array.data, std::vector<Word>(array.shape, array.strides + array.rank)}];
    return made ? made : made = copy(layout, array);
}

Value* Results::copy(const Layout& layout, const boundary::ArrayWords& array) {
    Value* made = arena_.tensor(Type::array, layout.object.dtype, std::vector<long>(array.shape, array.shape + array.rank));
    const auto [start, bytes] = array.span();
    if (!bytes) return made;
    std::vector<char> fetched(device_ ? bytes : 0);
    if (device_) device_->download(fetched.data(), array.data + start, bytes);
    copy_in_c_order(made->data, device_ ? fetched.data() - start : array.data, array.itemsize, array.rank, array.shape, array.strides);
    return made;
}

Value* Results::empty(const NodeSpec& spec) {
    Value* made = arena_.make(spec.type);
    made->text = spec.text;
    return made;
}

Value* Results::container(const Layout& layout, const Values& items) {
    Value* made = empty(layout.object);
    for (std::size_t n = 0; n < items.size(); ++n) {
        Value* item = items[n];
        if (made->is_sequence()) made->items.push_back(item);
        else if (item && (made->type != Type::module || item->type == Type::array || item->is_source()))
            made->set(layout.object.keys[n], item);
    }
    return made;
}

Value* Results::call(const Layout& layout, const Values& items) {
    const NodeSpec& spec = layout.object;
    if (spec.function == Function::format) return arena_.text(format(*items[0], spec.text, items[1]->text));
    if (spec.function == Function::decode) return arena_.text(std::string(items[0]->data, items[0]->bytes()));
    std::string joined = spec.text;
    for (const Value* item : items) joined += item->text;
    return arena_.text(std::move(joined));
}

}  // namespace lantern::host
