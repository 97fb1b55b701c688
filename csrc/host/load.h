// A file's values as the loader's inputs, and the walk through the arguments that completes and finds them.
#pragma once

#include "../boundary/loader.h"
#include "plan.h"

namespace lantern::host {

using lt::Word;

boundary::Geometry geometry_of(const Value& tensor);

// The object model of `boundary::Loader`. A number and an array of no axes may stand for each other.
struct Inputs {
    struct Input {
        Value* value = nullptr;
        std::string path;
    };
    using Borrowed = const Input&;
    using Layout = host::Layout;
    using HeapClass = host::HeapClass;
    using Array = boundary::Geometry;
    using Table = boundary::Table<Inputs>;

    static constexpr bool converts = true;

    static Value* identity(const Input& input) { return input.value; }
    static Input keep(const Input& input) { return input; }
    static bool admits(const Layout& layout, const Input& input);
    static bool is_instance(const NodeSpec& spec, const Input& input);
    static bool read_number(const Layout& layout, const Input& input, bool exactly, Word* word);
    static bool read_array(const Layout& layout, const Input& input, bool exactly, bool is_field, Array& array);
    static long length(const Input& list) { return list.value->items.size(); }
    static Input item(const Input& sequence, long n);
    static Input part(const Layout& layout, const Input& container, long n);
    static Input field(const NodeSpec& spec, const Input& container, long n);
    static bool may_load_twice(const Table& first, const Table& second);
    void note_misfit(const Layout& layout, const Input& input) { misfit = {&layout, input}; }

    std::pair<const Layout*, Input> misfit;
};

// It rejects arguments that do not fit, and says why.
class Loader : public boundary::Loader<Inputs> {
  public:
    // With `supplies_sources`, a module that comes without the state of its random numbers gets the example's.
    Loader(Arena& arena, Pool& pool, const Plan& plan, Value* arguments, bool supplies_sources);

  private:
    void follow(const Layout& layout, const Input& input);
    void follow_parts(const Layout& layout, const Input& container);
    void complete(const Layout& layout, Value* module);
    void require_distinct_containers() const;
    [[noreturn]] void mismatch(const Layout& layout, const Input& input) const;
    std::string wanted(const Layout& layout) const;

    Arena& arena_;
    const Plan& plan_;
    const bool supplies_sources_;
    std::vector<const Layout*> containers_;  // those that are kept in registers
};

}  // namespace lantern::host
