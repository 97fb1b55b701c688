#include <pybind11/stl.h>

#include "../runtime/lapack.h"
#include "../runtime/products.h"
#include "../runtime/stopwatch.h"
#include "../runtime/spilled_blocks.h"
#include "../runtime/threads.h"
#include "../runtime/vectors.h"
#include "dispatcher.h"
#include "llvm_support.h"

using namespace lantern;
using namespace pybind11::literals;
using Layouts = Layout::List;

PYBIND11_MODULE(_runtime, module) {
    module.attr("MISSING") = missing();
    module.attr("MOST_VERSIONS") = most_versions;
    module.def("configure_blas", &configure_blas);
    module.def("kernel_family", [](int kernel) { return std::array{"network", "fourier", "lapack", "search", "sparse"}[int(family_of(lt::Kernel(kernel)))]; });
    // For programs on a GPU, whose matrices come here through Python. The arrays are contiguous.
    module.def("run_lapack", [](int kernel, py::buffer out, py::buffer a, py::buffer b, py::buffer c, std::array<long, 8> settings) {
        const py::buffer_info results = out.request(true), first = a.request(), second = b.request(), third = c.request();
        const auto [count, rows, columns, sides, is_complex, flags, low, high] = settings;
        const py::gil_scoped_release released;
        lapack::run(lt::Kernel(kernel), results.itemsize == 8, results.ptr, results.size, first.ptr, second.ptr, third.ptr,
                    {count, rows, columns, sides, is_complex, flags, low, high});
    });
    module.def("set_thread_count", &set_thread_count);
    module.def("spill_blocks", &spill_blocks);
    module.def("release_spilled_pages", &release_spilled_pages);
    // For tests, to reach the narrower kernels. Returns the width that is then in use.
    module.def("limit_vector_bytes", [](int most) { return vector_bytes = std::min(most, widest_vector_bytes()); });
    define_llvm_support(module);
    module.def("load_entry", [](const std::string& path) { return reinterpret_cast<std::uintptr_t>(load_entry(path)); });
    module.def("set_main_thread", &set_main_thread);

    py::enum_<Kind>(module, "Kind")
        .value("ANY", Kind::any)
        .value("CONSTANT", Kind::constant)
        .value("EQUAL", Kind::equal)
        .value("KNOWN", Kind::known)
        .value("INSTANCE", Kind::instance)
        .value("NUMBER", Kind::number)
        .value("ARRAY", Kind::array)
        .value("SEQUENCE", Kind::sequence)
        .value("DICT", Kind::dict)
        .value("CHOICE", Kind::choice)
        .value("REFERENCE", Kind::reference)
        .value("CALL", Kind::call)
        .value("SHARED", Kind::shared)
        .value("GRADIENT", Kind::gradient);
    py::enum_<Fetch>(module, "Fetch")
        .value("GIVEN", Fetch::given)
        .value("CONSTANT", Fetch::constant)
        .value("ITEM", Fetch::item)
        .value("KEY", Fetch::key)
        .value("ATTRIBUTE", Fetch::attribute)
        .value("CLASS_ATTRIBUTE", Fetch::class_attribute)
        .value("CALL", Fetch::call);
    py::enum_<Miss>(module, "Miss")
        .value("NONE_FITS", Miss::none_fits)
        .value("INPUTS_OVERLAP", Miss::inputs_overlap)
        .value("MET_NAN", Miss::met_nan);

    py::class_<Layout, std::shared_ptr<Layout>>(module, "Layout")
        .def(py::init([](Kind kind, py::object object, long at, long index, Layouts children, std::vector<long> sizes,
                         char code, bool contiguous, bool writeable) {
                 const bool is_complex = code == 'c', is_float = is_complex || code == 'f';
                 return Layout{kind, object, at, index, children, sizes, is_float, code == 'b', contiguous, writeable, is_complex};
             }),
             "kind"_a, "object"_a = py::none(), "at"_a = 0, "index"_a = 0, "children"_a = Layouts{},
             "sizes"_a = std::vector<long>{}, "code"_a = ' ', "contiguous"_a = false, "writeable"_a = false)
        .def_readonly("kind", &Layout::kind)
        .def_readonly("object", &Layout::object)
        .def_readonly("at", &Layout::at)
        .def_readonly("index", &Layout::index)
        .def_readonly("sizes", &Layout::sizes)
        .def_readonly("children", &Layout::children)
        .def_readonly("is_complex", &Layout::is_complex)
        .def_readonly("contiguous", &Layout::contiguous)
        .def_readonly("writeable", &Layout::writeable)
        .def_readwrite("is_filled", &Layout::is_filled)
        .def_readwrite("is_mirrored", &Layout::is_mirrored)
        .def_readwrite("is_unique", &Layout::is_unique)
        .def_readwrite("placement", &Layout::placement)
        .def_readwrite("written", &Layout::written);
    py::class_<HeapClass>(module, "HeapClass")
        .def(py::init([](py::object type, std::vector<py::object> names, Layouts fields, std::vector<long> row) {
            return HeapClass{{type, names}, fields, row, type.ptr() == reinterpret_cast<PyObject*>(&PyList_Type)};
        }))
        .def_readonly("type", &HeapClass::type)
        .def_readonly("names", &HeapClass::names)
        .def_readonly("fields", &HeapClass::fields)
        .def_readonly("row", &HeapClass::row);
    py::class_<Step>(module, "Step")
        .def(py::init<Fetch, long, py::object, std::shared_ptr<Layout>, bool>());
    py::class_<Handler>(module, "Handler").def(py::init<std::shared_ptr<Layout>, py::object, long>());
    py::class_<Gpu, std::shared_ptr<Gpu>>(module, "Gpu")
        .def(py::init([](py::capsule device, long ordinal, py::object array_type, py::object make_array, py::object current_stream) {
            return Gpu{device.get_pointer<Device>(), ordinal, array_type, make_array, current_stream};
        }));
    py::class_<Version, std::shared_ptr<Version>>(module, "Version")
        .def(py::init([](std::uintptr_t entry, std::vector<Step> steps, std::vector<HeapClass> classes, long input_words,
                         std::shared_ptr<Layout> result, std::vector<Handler> handlers, long stack_limit, bool inputs_overlap,
                         bool is_brief, std::shared_ptr<Gpu> gpu, py::object notes) {
                 return Version{reinterpret_cast<Entry>(entry), steps, classes, input_words, result, handlers, stack_limit, inputs_overlap, is_brief, gpu, notes};
             }),
             "entry"_a, "steps"_a, "classes"_a, "input_words"_a, "result"_a, "handlers"_a, "stack_limit"_a, "inputs_overlap"_a,
             "is_brief"_a, "gpu"_a, "notes"_a);
    py::class_<Stopwatch>(module, "Stopwatch").def(py::init<long>()).def("start", &Stopwatch::start).def("stop", &Stopwatch::stop);
    py::class_<Dispatcher>(module, "Dispatcher")
        .def(py::init<>())
        .def("add", &Dispatcher::add)
        .def("call", &Dispatcher::call)
        .def("call_recalling", &Dispatcher::call_recalling)
        .def("find", &Dispatcher::find)
        .def("misfits", &Dispatcher::misfits)
        .def("inspect", &Dispatcher::inspect);
}
