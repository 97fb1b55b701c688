#include "load.h"

#include <algorithm>

#include "gpu.h"

namespace lantern {
namespace {

py::object or_missing(PyObject* borrowed) {
    if (!borrowed && PyErr_Occurred()) throw py::error_already_set();
    return py::reinterpret_borrow<py::object>(borrowed ? borrowed : missing());
}

py::object attribute(PyObject* object, py::handle name) {
    if (PyObject* value = PyObject_GenericGetAttr(object, name.ptr())) return checked(value);
    if (PyErr_ExceptionMatches(PyExc_AttributeError) || PyErr_ExceptionMatches(PyExc_ValueError)) PyErr_Clear();
    return or_missing(nullptr);
}

bool has_type(PyObject* object, py::handle type) { return reinterpret_cast<PyObject*>(Py_TYPE(object)) == type.ptr(); }

bool is_equal(PyObject* object, PyObject* wanted) {
    if (object == wanted) return true;
    if (Py_TYPE(object) != Py_TYPE(wanted)) return false;
    if (PyFloat_Check(object)) return !std::memcmp(scalar_value(object), scalar_value(wanted), sizeof(double));
    if (PyComplex_Check(object)) return !std::memcmp(scalar_value(object), scalar_value(wanted), sizeof(Py_complex));
    return py::handle(object).equal(py::handle(wanted));
}

bool has_keys(PyObject* dict, PyObject* keys) {
    if (!PyDict_Check(dict) || PyDict_GET_SIZE(dict) != PyTuple_GET_SIZE(keys)) return false;
    PyObject* key;
    for (Py_ssize_t position = 0, n = 0; PyDict_Next(dict, &position, &key, nullptr); ++n) {
        if (!is_equal(key, PyTuple_GET_ITEM(keys, n))) return false;
    }
    return true;
}

[[noreturn]] void refuse_sharing(PyObject* object) {
    throw py::value_error(std::string("a ") + Py_TYPE(object)->tp_name +
                          " that the function changes reaches it along two paths that Lantern keeps apart; pass a copy");
}

}  // namespace

py::handle missing() {
    static const py::handle sentinel = py::module_::import("builtins").attr("object")().release();
    return sentinel;
}

[[gnu::always_inline]] inline bool Inputs::admits(const Layout& layout, py::handle input) {
    PyObject* object = input.ptr();
    switch (layout.kind) {
        case Kind::constant:
            return object == layout.object.ptr();
        case Kind::equal:
            return is_equal(object, layout.object.ptr());
        case Kind::instance:
            return has_type(object, layout.object);
        case Kind::sequence:
            return has_type(object, layout.object) && PySequence_Fast_GET_SIZE(object) == layout.index;
        case Kind::dict:
            return PyDict_CheckExact(object) && has_keys(object, layout.object.ptr());
        default:
            return false;
    }
}

bool Inputs::is_instance(const HeapClass& heap_class, py::handle input) { return has_type(input.ptr(), heap_class.type); }

[[gnu::always_inline]] inline bool Inputs::read_number(const Layout& layout, py::handle input, bool, Word* word) {
    PyObject* object = input.ptr();
    if (!has_type(object, layout.object)) return false;
    if (PyBool_Check(object)) {
        write_as(word, object == Py_True);
    } else if (PyLong_CheckExact(object)) {
        int overflow;
        *word = PyLong_AsLongAndOverflow(object, &overflow);
        return !overflow;
    } else {
        std::memcpy(word, scalar_value(object), layout.index);
        if (layout.is_complex) std::memcpy(word + 1, scalar_value(object) + layout.index, layout.index);
    }
    return true;
}

bool Inputs::read_array(const Layout& layout, py::handle input, bool, bool is_field, ArrayFacts& array) const {
    if (!read_facts(input, gpu && !layout.is_mirrored, array) || array.writeable != layout.writeable) return false;
    // A field of a table may have been widened to take any layout; an argument gets a version for each.
    if (array.contiguous != layout.contiguous && (layout.contiguous || !is_field)) return false;
    return array.take_as(layout);
}

py::object Inputs::field(const HeapClass& heap_class, py::handle record, long n) { return attribute(record.ptr(), heap_class.names[n]); }

// Where one object has two heap classes, staging has yet to learn that they are one.
bool Inputs::may_load_twice(const Table& first, const Table& second) {
    if (first.differentiated == second.differentiated) return false;
    if (second.heap_class->is_written()) refuse_sharing(second.input.ptr());
    return true;
}

bool Inputs::read_facts(py::handle object, bool is_on_device, ArrayFacts& facts) const {
    using api = py::detail::npy_api;
    if (is_on_device) return gpu->read_facts(object, facts);
    const auto* array = py::detail::array_proxy(object.ptr());
    if (Py_TYPE(object.ptr()) != api::get().PyArray_Type_ || !(array->flags & api::NPY_ARRAY_ALIGNED_)) return false;
    facts.data = array->data;
    facts.dtype = py::reinterpret_borrow<py::object>(array->descr);
    facts.rank = array->nd;
    for (long axis = 0; axis < array->nd; ++axis) facts.shape[axis] = array->dimensions[axis], facts.strides[axis] = array->strides[axis];
    facts.contiguous = array->flags & api::NPY_ARRAY_C_CONTIGUOUS_;
    facts.writeable = array->flags & api::NPY_ARRAY_WRITEABLE_;
    if (!facts.contiguous && facts.may_overlap_itself(py::reinterpret_borrow<py::array>(object).itemsize())) facts.writeable = false;
    return true;
}

void Loader::clear() {
    boundary::Loader<Inputs>::clear();
    unique_.clear();
    placed_.clear();
}

bool Loader::fits(const std::vector<Step>& steps, const std::vector<HeapClass>& classes, long word_count, const Gpu* on, py::handle given) {
    if (!follow(steps, classes, word_count, on, given)) return false;
    std::sort(unique_.begin(), unique_.end());
    return std::adjacent_find(unique_.begin(), unique_.end()) == unique_.end() && arrays_lie_as_staged() &&
           written_containers_are_distinct(steps);
}

bool Loader::follow(const std::vector<Step>& steps, const std::vector<HeapClass>& classes, long word_count, const Gpu* on, py::handle given) {
    clear();
    model.gpu = on;
    start(classes, word_count);
    for (const Step& step : steps) {
        registers.push_back(fetch(step, given));
        if (recall && step.fetch != Fetch::constant && step.fetch != Fetch::given) {
            registers.back() = recall(step.fetch, registers[step.source], step.key, registers.back());
        }
        if (!load(*step.layout, registers.back(), step.differentiated)) return false;
        if (step.layout->is_unique) unique_.push_back(registers.back().ptr());
        if (!step.layout->placement.empty()) placed_.emplace_back(arrays.back().block, step.layout.get());
    }
    return true;
}

bool Loader::arrays_lie_as_staged() {
    std::sort(placed_.begin(), placed_.end(), [](auto& a, auto& b) { return a.first->base < b.first->base; });
    char* end = nullptr;
    long group = -1;
    for (const auto& [block, layout] : placed_) {
        const std::vector<long>& wanted = layout->placement;
        const Word* own = &words[layout->at + 1];  // its address, shape and strides
        if (wanted.size() > 1 && (*own - words[wanted[0] + 1] != wanted[1] || !std::equal(wanted.begin() + 2, wanted.end(), own + 1))) return false;
        if (!block->bytes) continue;
        if (block->base < end && wanted[0] != group) return false;
        group = wanted[0];
        end = std::max(end, block->base + block->bytes);
    }
    return true;
}

py::object Loader::fetch(const Step& step, py::handle given) const {
    if (step.fetch == Fetch::constant) return step.key;
    if (step.fetch == Fetch::given) return py::reinterpret_borrow<py::object>(given);
    return fetch_part(step, registers[step.source].ptr());
}

py::object fetch_part(const Step& step, PyObject* source) {
    switch (step.fetch) {
        case Fetch::item:
            return or_missing(PySequence_Fast_GET_ITEM(source, PyLong_AsLong(step.key.ptr())));
        case Fetch::key:
            return or_missing(PyDict_GetItemWithError(source, step.key.ptr()));
        case Fetch::attribute:
            return attribute(source, step.key);
        case Fetch::call:
            return step.key(py::handle(source));
        default:
            return or_missing(_PyType_Lookup(reinterpret_cast<PyTypeObject*>(source), step.key.ptr()));
    }
}

// Containers that staging took to be different objects may be one now, which matters if either is written.
bool Loader::written_containers_are_distinct(const std::vector<Step>& steps) const {
    for (std::size_t n = 0; n < steps.size(); ++n) {
        const Layout& layout = *steps[n].layout;
        PyObject* object = registers[n].ptr();
        if (layout.kind == Kind::sequence && !tables.empty() && conflicting_table(registers[n], layout.written)) refuse_sharing(object);
        if (!layout.written || layout.kind == Kind::array) continue;
        for (std::size_t other = 0; other < steps.size(); ++other) {
            if (other != n && registers[other].ptr() == object && steps[other].layout->kind == layout.kind) return false;
        }
    }
    return true;
}

}  // namespace lantern
