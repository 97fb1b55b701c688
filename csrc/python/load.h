// Python's objects as the loader's inputs, and the steps that fetch them from a call's arguments and globals.
#pragma once

#include "../boundary/loader.h"
#include "layout.h"

namespace lantern {

struct Gpu;

enum class Fetch { given, constant, item, key, attribute, class_attribute, call };

// Fetches one object into the next register, and tests it.
struct Step {
    Fetch fetch;
    long source;
    py::object key;
    std::shared_ptr<Layout> layout;
    bool differentiated;
};

// For any step that has a source, which must be of the kind that the step expects.
py::object fetch_part(const Step& step, PyObject* source);

// The object model of `boundary::Loader`.
struct Inputs {
    using Layout = lantern::Layout;
    using HeapClass = lantern::HeapClass;
    using Input = py::object;
    using Borrowed = py::handle;
    using Array = ArrayFacts;
    using Table = boundary::Table<Inputs>;

    static constexpr bool converts = false;

    static PyObject* identity(py::handle input) { return input.ptr(); }
    static Input keep(py::handle input) { return py::reinterpret_borrow<Input>(input); }
    static bool admits(const Layout& layout, py::handle input);
    static bool is_instance(const HeapClass& heap_class, py::handle input);
    static bool read_number(const Layout& layout, py::handle input, bool exactly, Word* word);
    bool read_array(const Layout& layout, py::handle input, bool exactly, bool is_field, ArrayFacts& array) const;
    static long length(py::handle list) { return PyList_GET_SIZE(list.ptr()); }
    static py::handle item(py::handle sequence, long n) { return PySequence_Fast_GET_ITEM(sequence.ptr(), n); }
    static py::handle part(const Layout&, py::handle sequence, long n) { return item(sequence, n); }
    static Input field(const HeapClass& heap_class, py::handle record, long n);
    static bool may_load_twice(const Table& first, const Table& second);
    static void note_misfit(const Layout&, py::handle) {}

    bool read_facts(py::handle array, bool is_on_device, ArrayFacts& facts) const;

    const Gpu* gpu = nullptr;
};

class Loader : public boundary::Loader<Inputs> {
  public:
    using boundary::Loader<Inputs>::Loader;

    bool fits(const std::vector<Step>& steps, const std::vector<HeapClass>& classes, long word_count, const Gpu* gpu, py::handle given);
    // The same without the tests of what objects share. If a step fails, the last register holds what it met.
    bool follow(const std::vector<Step>& steps, const std::vector<HeapClass>& classes, long word_count, const Gpu* gpu, py::handle given);
    void clear();

    py::handle recall;  // if set, it gets (how, from, key, found) for each fetch, and gives what to use instead

  private:
    py::object fetch(const Step& step, py::handle given) const;
    bool written_containers_are_distinct(const std::vector<Step>& steps) const;
    bool arrays_lie_as_staged();

    std::vector<PyObject*> unique_;
    std::vector<std::pair<const Block*, const Layout*>> placed_;
};

}  // namespace lantern
