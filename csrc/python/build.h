// Python's objects as the builder's results.
#pragma once

#include "../boundary/builder.h"
#include "load.h"

namespace lantern {

// The object model of `boundary::Builder`.
class Results {
  public:
    using Loader = lantern::Loader;
    using Object = py::object;

    // Once the program has `ended`, large arrays are handed over.
    Results(Pool& pool, const Inputs& inputs, bool ended) : pool_(pool), inputs_(inputs), ended_(ended) {}

    static Object none() { return py::none(); }
    static Object constant(const Layout& layout) { return layout.object; }
    static Object known(const Layout&, const Object& input) { return input; }
    static Object number(const Layout& layout, const Word* word);
    Object array(const Layout& layout, ArrayWords array);
    Object copy(const Layout& layout, const ArrayWords& array);
    static const Object& object_of(const Object& input) { return input; }
    static bool is_missing(const Object& object) { return object.is(missing()); }

    template <class Make>
    static py::tuple items(std::size_t count, Make make) {
        py::tuple made(count);
        for (std::size_t n = 0; n < count; ++n) PyTuple_SET_ITEM(made.ptr(), n, make(n).release().ptr());
        return made;
    }
    static Object container(const Layout& layout, py::tuple items);
    static Object call(const Layout& layout, const py::tuple& items) { return checked(PyObject_CallObject(layout.object.ptr(), items.ptr())); }

    static Object empty(const HeapClass& heap_class);
    static void set_items(const Object& list, const py::tuple& items);
    static void set_field(const HeapClass& heap_class, const Object& record, long n, Object value);

    // For a program on a GPU, Python fills copies. This puts what it wrote in their originals.
    void upload_filled() const;

  private:
    Object device_array(const Layout& layout, ArrayWords array);
    Object copy_from_device(const Layout& layout, ArrayWords array);
    Object owner_on_device(Block* block);
    bool is_whole_of(py::handle base, bool is_on_device, const Layout& layout, const ArrayWords& array) const;

    Pool& pool_;
    const Inputs& inputs_;
    const bool ended_;
    std::unordered_map<const Block*, Object> copies_, detached_;
    std::vector<std::pair<char*, py::array>> filled_;
};

using Builder = boundary::Builder<Results>;

}  // namespace lantern
