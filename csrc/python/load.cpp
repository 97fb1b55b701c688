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
    return py::handle(object).equal(py::handle(wanted));
}

bool match_number(const Layout& layout, PyObject* object, Word* word) {
    if (!has_type(object, layout.object)) return false;
    *word = 0;
    if (PyBool_Check(object)) {
        set_word(word, object == Py_True);
    } else if (PyLong_CheckExact(object)) {
        int overflow;
        *word = PyLong_AsLongAndOverflow(object, &overflow);
        return !overflow;
    } else {
        std::memcpy(word, scalar_value(object), layout.index);
    }
    return true;
}

bool has_keys(PyObject* dict, PyObject* keys) {
    if (!PyDict_Check(dict) || PyDict_GET_SIZE(dict) != PyTuple_GET_SIZE(keys)) return false;
    PyObject* key;
    for (Py_ssize_t position = 0, n = 0; PyDict_Next(dict, &position, &key, nullptr); ++n) {
        if (!is_equal(key, PyTuple_GET_ITEM(keys, n))) return false;
    }
    return true;
}

bool is_written(const HeapClass& heap_class) {
    return std::any_of(heap_class.fields.begin(), heap_class.fields.end(), [](auto& field) { return field->written; });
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

void Loader::clear() {
    registers.clear();
    arrays.clear();
    unique_.clear();
    placed_.clear();
    if (nodes.empty()) return;
    nodes.clear();
    for (auto& index : node_index_) index = {};
}

bool Loader::load(const std::vector<Step>& steps, const std::vector<HeapClass>& classes, long word_count, const Gpu* on, py::handle given) {
    if (!follow(steps, classes, word_count, on, given)) return false;
    std::sort(unique_.begin(), unique_.end());
    return std::adjacent_find(unique_.begin(), unique_.end()) == unique_.end() && arrays_lie_as_staged() &&
           written_containers_are_distinct(steps);
}

bool Loader::follow(const std::vector<Step>& steps, const std::vector<HeapClass>& classes, long word_count, const Gpu* on, py::handle given) {
    clear();
    gpu = on;
    classes_ = &classes;
    words.assign(word_count, 0);
    std::size_t filled = 0;
    for (const Step& step : steps) {
        registers.push_back(fetch(step, given));
        if (recall && step.fetch != Fetch::constant && step.fetch != Fetch::given) {
            registers.back() = recall(step.fetch, registers[step.source], step.key, registers.back());
        }
        differentiated_ = step.differentiated;
        if (!match(*step.layout, registers.back().ptr(), words.data())) return false;
        if (step.layout->is_unique) unique_.push_back(registers.back().ptr());
        if (!step.layout->placement.empty()) placed_.emplace_back(arrays.back().block, step.layout.get());
        // A queue, not recursion: a linked list may be millions long.
        for (; filled < nodes.size(); ++filled) {
            if (!fill(nodes[filled])) return false;
        }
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

bool Loader::match(const Layout& layout, PyObject* object, Word* row) {
    switch (layout.kind) {
        case Kind::any:
            return true;
        case Kind::constant:
            return object == layout.object.ptr();
        case Kind::equal:
            return is_equal(object, layout.object.ptr());
        case Kind::known:
            return object == registers[layout.index].ptr();
        case Kind::instance:
            return has_type(object, layout.object);
        case Kind::number:
            return match_number(layout, object, row + layout.at);
        case Kind::array:
            return match_array(layout, object, row);
        case Kind::sequence:
            if (!has_type(object, layout.object) || PySequence_Fast_GET_SIZE(object) != layout.index) return false;
            for (std::size_t n = 0; n < layout.children.size(); ++n) {
                if (!match(*layout.children[n], PySequence_Fast_GET_ITEM(object, n), row)) return false;
            }
            return true;
        case Kind::dict:
            return PyDict_CheckExact(object) && has_keys(object, layout.object.ptr());
        case Kind::choice:
            for (std::size_t n = 0; n < layout.children.size(); ++n) {
                row[layout.at] = n;
                if (match(*layout.children[n], object, row)) return true;
            }
            return false;
        case Kind::reference:
            return match_reference(layout, object, row);
        default:
            return false;
    }
}

std::optional<ArrayFacts> Loader::facts_of(py::handle object, bool is_on_device) const {
    using api = py::detail::npy_api;
    if (is_on_device) return gpu->facts_of(object);
    std::optional<ArrayFacts> facts;
    const auto* array = py::detail::array_proxy(object.ptr());
    if (Py_TYPE(object.ptr()) != api::get().PyArray_Type_ || !(array->flags & api::NPY_ARRAY_ALIGNED_)) return facts;
    facts.emplace().data = array->data;
    facts->dtype = py::reinterpret_borrow<py::object>(array->descr);
    facts->rank = array->nd;
    for (long axis = 0; axis < array->nd; ++axis) facts->shape[axis] = array->dimensions[axis], facts->strides[axis] = array->strides[axis];
    facts->contiguous = array->flags & api::NPY_ARRAY_C_CONTIGUOUS_;
    facts->writeable = array->flags & api::NPY_ARRAY_WRITEABLE_;
    if (!facts->contiguous && facts->may_overlap_itself(py::reinterpret_borrow<py::array>(object).itemsize())) facts->writeable = false;
    return facts;
}

bool Loader::match_array(const Layout& layout, PyObject* object, Word* row) {
    const bool is_on_device = gpu && !layout.is_mirrored;
    const std::optional<ArrayFacts> array = facts_of(object, is_on_device);
    const long rank = layout.sizes.size();
    if (!array || array->rank != rank || array->writeable != layout.writeable) return false;
    if (!array->dtype.is(layout.object) && !py::detail::npy_api::get().PyArray_EquivTypes_(array->dtype.ptr(), layout.object.ptr())) return false;
    // A field of a table may have been widened to take any layout; an argument gets a version for each.
    if (array->contiguous != layout.contiguous && (layout.contiguous || row == words.data())) return false;

    Word *shape = row + layout.at + 2, *strides = shape + rank;
    const long itemsize = layout.index;
    long low = 0, high = itemsize;  // offsets, since an empty array of CuPy's has no address
    bool is_empty = false;
    for (long axis = 0; axis < rank; ++axis) {
        const long size = shape[axis] = array->shape[axis], wanted = layout.sizes[axis];
        if (wanted != Layout::free_size && size != (wanted >= 0 ? wanted : row[Layout::free_size - 1 - wanted])) return false;
        strides[axis] = array->strides[axis] / itemsize;
        (array->strides[axis] < 0 ? low : high) += (size - 1) * array->strides[axis];
        is_empty |= size == 0;
    }
    Block* block = pinned(2 * sizeof(Word), nullptr);
    set_word(rows_of(block), object);
    block->is_argument = true;
    block->is_on_device = is_on_device;
    block->base = is_empty ? array->data : array->data + low;
    block->bytes = is_empty ? 0 : high - low;
    set_word(row + layout.at, block);
    set_word(row + layout.at + 1, array->data);
    arrays.push_back({block, layout.written, py::reinterpret_borrow<py::object>(object), row + layout.at + 1});
    return true;
}

bool Loader::match_reference(const Layout& layout, PyObject* object, Word* row) {
    const HeapClass& heap_class = (*classes_)[layout.index];
    if (!has_type(object, heap_class.type)) return false;
    const auto [entry, is_new] = node_index_[differentiated_].try_emplace(object, nodes.size());
    if (is_new) {
        if (node_index_[!differentiated_].count(object) && is_written(heap_class)) refuse_sharing(object);
        const long* table_row = heap_class.is_list() ? ListHead::row : heap_class.row.data();
        nodes.push_back({pinned(8 * table_row[0], table_row), &heap_class, py::reinterpret_borrow<py::object>(object)});
    }
    set_word(row + layout.at, nodes[entry->second].table);
    return nodes[entry->second].heap_class == &heap_class;
}

bool Loader::fill(Node node) {
    const HeapClass& heap_class = *node.heap_class;
    PyObject* object = node.object.ptr();
    if (!heap_class.is_list()) {
        for (std::size_t n = 0; n < heap_class.fields.size(); ++n) {
            if (!match(*heap_class.fields[n], attribute(object, heap_class.names[n]).ptr(), rows_of(node.table))) return false;
        }
        return true;
    }
    const long length = PyList_GET_SIZE(object), width = heap_class.row[0];
    Block* items = pinned(8 * width * length, heap_class.row.data());
    set_word(rows_of(node.table), ListHead{length, length, items});
    for (long n = 0; n < length; ++n) {
        if (!match(*heap_class.fields[0], PyList_GET_ITEM(object, n), rows_of(items) + n * width)) return false;
    }
    return true;
}

// Containers that staging took to be different objects may be one now, which matters if either is written.
bool Loader::written_containers_are_distinct(const std::vector<Step>& steps) const {
    for (std::size_t n = 0; n < steps.size(); ++n) {
        const Layout& layout = *steps[n].layout;
        PyObject* object = registers[n].ptr();
        if (layout.kind == Kind::sequence && !nodes.empty()) {
            for (const auto& index : node_index_) {
                const auto entry = index.find(object);
                if (entry != index.end() && (layout.written || is_written(*nodes[entry->second].heap_class))) refuse_sharing(object);
            }
        }
        if (!layout.written || layout.kind == Kind::array) continue;
        for (std::size_t other = 0; other < steps.size(); ++other) {
            if (other != n && registers[other].ptr() == object && steps[other].layout->kind == layout.kind) return false;
        }
    }
    return true;
}

bool Loader::unite_overlapping_arrays() {
    if (std::none_of(arrays.begin(), arrays.end(), [](const Argument& x) { return x.written; })) return false;
    std::sort(arrays.begin(), arrays.end(), [](auto& a, auto& b) { return a.block->base < b.block->base; });
    bool found = false;
    for (auto first = arrays.begin(); first != arrays.end();) {
        char* end = first->block->base + first->block->bytes;
        bool written = first->written;
        auto last = first + 1;
        for (; last != arrays.end() && last->block->base < end; ++last) {
            end = std::max(end, last->block->base + last->block->bytes);
            written |= last->written;
        }
        if (written && last - first > 1) {
            found = true;
            Block* whole = pinned(0, nullptr);
            whole->base = first->block->base;
            whole->bytes = end - whole->base;
            whole->is_on_device = first->block->is_on_device;
            for (auto each = first; each != last; ++each) each->block->origin = whole;
        }
        first = last;
    }
    return found;
}

// Python holds the object, so the block must last until the call ends.
Block* Loader::pinned(long bytes, const long* row) {
    Block* block = pool_.allocate(bytes, true);
    block->references = 1L << 60;
    block->row = row;
    return block;
}

}  // namespace lantern
