// A file's values as the builder's results.
#pragma once

#include "../boundary/builder.h"
#include "load.h"

namespace lantern::host {

// The object model of `boundary::Builder`.
class Results {
  public:
    using Loader = host::Loader;
    using Object = Value*;
    using Values = std::vector<Value*>;

    // Until the program has `ended`, even the arguments' arrays are copied.
    Results(Arena& arena, Device* device, bool ended) : arena_(arena), device_(device), ended_(ended) {}

    Value* none() { return arena_.make(Type::none); }
    Value* constant(const Layout& layout) { return layout.kind == Kind::any ? none() : layout.object.constant; }
    static Value* known(const Layout& layout, const Inputs::Input& input);
    Value* number(const Layout& layout, const Word* word);
    Value* array(const Layout& layout, const boundary::ArrayWords& array);
    Value* copy(const Layout& layout, const boundary::ArrayWords& array);
    static Value* object_of(const Inputs::Input& input) { return input.value; }
    static bool is_missing(const Value* value) { return !value; }

    template <class Make>
    static Values items(std::size_t count, Make make) {
        Values made(count);
        for (std::size_t n = 0; n < count; ++n) made[n] = make(n);
        return made;
    }
    Value* container(const Layout& layout, const Values& items);
    Value* call(const Layout& layout, const Values& items);

    Value* empty(const NodeSpec& spec);
    static void set_items(Value* list, Values items) { list->items = std::move(items); }
    static void set_field(const NodeSpec& spec, Value* record, long n, Value* value) {
        if (value) record->set(spec.keys[n], value);
    }

  private:
    Arena& arena_;
    Device* device_;
    const bool ended_;
    std::map<std::tuple<const Dtype*, char*, std::vector<Word>>, Value*> arrays_;
};

using Builder = boundary::Builder<Results>;

}  // namespace lantern::host
