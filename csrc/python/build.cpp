#include "build.h"

#include "gpu.h"

namespace lantern {
namespace {

using api = py::detail::npy_api;

PyTypeObject* as_type(py::handle type) { return reinterpret_cast<PyTypeObject*>(type.ptr()); }

py::object argument_array(Block* block) { return py::reinterpret_borrow<py::object>(boundary::array_behind<PyObject>(block)); }

// Over the array's memory, or over fresh memory in C order if it has none.
py::object new_array(const Layout& layout, const ArrayWords& array, py::handle base, bool writeable) {
    Py_intptr_t shape[largest_rank], strides[largest_rank];
    for (long axis = 0; axis < array.rank; ++axis) {
        shape[axis] = array.shape[axis];
        strides[axis] = array.strides[axis] * array.itemsize;
    }
    const int flags = array.data && writeable ? api::NPY_ARRAY_WRITEABLE_ : 0;
    py::object made = checked(api::get().PyArray_NewFromDescr_(api::get().PyArray_Type_, layout.object.inc_ref().ptr(),
                                                               array.rank - layout.is_complex, shape, array.data ? strides : nullptr,
                                                               array.data, flags, nullptr));
    if (base && api::get().PyArray_SetBaseObject_(made.ptr(), base.inc_ref().ptr())) throw py::error_already_set();
    return made;
}

py::object fresh_array(const Layout& layout, ArrayWords like) {
    like.data = nullptr;
    return new_array(layout, like, {}, true);
}

py::array room_for(const Layout& layout, long bytes) {
    const auto dtype = py::reinterpret_borrow<py::dtype>(layout.object);
    return py::array(dtype, (bytes + dtype.itemsize() - 1) / dtype.itemsize());
}

}  // namespace

py::object Results::number(const Layout& layout, const Word* word) {
    PyTypeObject* type = as_type(layout.object);
    if (type == &PyFloat_Type) return checked(PyFloat_FromDouble(read_as<double>(word)));
    if (type == &PyLong_Type) return checked(PyLong_FromLong(*word));
    if (layout.is_bool) return layout.object(read_as<bool>(word));  // there are only two, and they are shared
    py::object scalar = checked(type->tp_alloc(type, 0));
    std::memcpy(scalar_value(scalar.ptr()), word, layout.index);
    if (layout.is_complex) std::memcpy(scalar_value(scalar.ptr()) + layout.index, word + 1, layout.index);
    return scalar;
}

py::object Results::container(const Layout& layout, py::tuple items) {
    if (layout.kind == Kind::dict) {
        py::dict dict;
        for (std::size_t n = 0; n < items.size(); ++n) dict[PyTuple_GET_ITEM(layout.object.ptr(), n)] = py::handle(PyTuple_GET_ITEM(items.ptr(), n));
        return std::move(dict);
    }
    if (as_type(layout.object) == &PyTuple_Type) return std::move(items);
    if (as_type(layout.object) == &PyList_Type) return py::list(items);
    return checked(PyTuple_Type.tp_new(as_type(layout.object), py::make_tuple(items).ptr(), nullptr));
}

py::object Results::empty(const HeapClass& heap_class) {
    PyTypeObject* type = as_type(heap_class.type);
    if (heap_class.is_list) return py::list();
    if (!heap_class.is_tuple()) return checked(PyBaseObject_Type.tp_new(type, py::tuple().ptr(), nullptr));
    py::object tuple = checked(type->tp_alloc(type, heap_class.fields.size()));
    for (std::size_t n = 0; n < heap_class.fields.size(); ++n) PyTuple_SET_ITEM(tuple.ptr(), n, Py_NewRef(Py_None));
    return tuple;
}

void Results::set_items(const Object& list, const py::tuple& items) {
    if (PyList_SetSlice(list.ptr(), 0, PY_SSIZE_T_MAX, items.ptr())) throw py::error_already_set();
}

void Results::set_field(const HeapClass& heap_class, const Object& record, long n, Object value) {
    if (heap_class.is_tuple()) {
        Py_DECREF(PyTuple_GET_ITEM(record.ptr(), n));
        PyTuple_SET_ITEM(record.ptr(), n, value.release().ptr());
    } else if (!is_missing(value) && PyObject_GenericSetAttr(record.ptr(), heap_class.names[n].ptr(), value.ptr())) {
        throw py::error_already_set();
    }
}

bool Results::is_whole_of(py::handle base, bool is_on_device, const Layout& layout, const ArrayWords& array) const {
    ArrayFacts facts;
    return inputs_.read_facts(base, is_on_device, facts) && facts.writeable == layout.writeable && facts.take_as(layout) &&
           array.lies_as(facts);
}

py::object Results::array(const Layout& layout, ArrayWords array) {
    if (inputs_.gpu) return ended_ ? device_array(layout, array) : copy_from_device(layout, array);
    if (layout.is_filled) return new_array(layout, array, {}, true);
    Block* block = array.owner();
    py::object base;
    if (block->is_argument) {
        base = argument_array(block);
    } else if (ended_ && (pool_.can_detach(block) || detached_.count(block))) {
        py::object& owner = detached_[block];
        if (!owner) {
            owner = py::capsule(block, [](void* held) { Pool::give_back(static_cast<Block*>(held)); });
            pool_.detach(block);
        }
        return new_array(layout, array, owner, layout.writeable);
    } else {
        // The whole block is copied, so that results which share memory still do.
        py::object& copy = copies_[block];
        if (!copy) {
            if (layout.contiguous && array.span().bytes == block->bytes) copy = fresh_array(layout, array);
            else copy = room_for(layout, block->bytes);
            std::memcpy(py::detail::array_proxy(copy.ptr())->data, block->base, block->bytes);
        }
        base = copy;
        array.data = py::detail::array_proxy(copy.ptr())->data + (array.data - block->base);
    }
    return is_whole_of(base, false, layout, array) ? base : new_array(layout, array, base, layout.writeable);
}

py::object Results::copy(const Layout& layout, const ArrayWords& array) {
    if (!inputs_.gpu) return new_array(layout, array, {}, false).attr("copy")();
    if (!ended_) return copy_from_device(layout, array);
    pool_.device->wait();  // a new shadow has yet to be zeroed
    return inputs_.gpu->view(layout, array, array.block, owner_on_device(array.block)).attr("copy")();
}

py::object Results::device_array(const Layout& layout, ArrayWords array) {
    Block* block = array.owner();
    if (!block->is_argument) return inputs_.gpu->view(layout, array, block, owner_on_device(block));
    const py::object base = argument_array(block);
    const long shift = boundary::shift_of(block);
    array.data -= shift;
    if (is_whole_of(base, !shift, layout, array)) return base;
    return shift ? new_array(layout, array, base, layout.writeable) : inputs_.gpu->view(layout, array, block, base);
}

py::object Results::owner_on_device(Block* block) {
    py::object& owner = detached_[block];
    return owner ? owner : owner = inputs_.gpu->take_over(pool_, block);
}

// While the program runs, what Python prints or computes with is NumPy's, as it is on the CPU.
py::object Results::copy_from_device(const Layout& layout, ArrayWords array) {
    if (layout.is_filled) return filled_.emplace_back(array.data, fresh_array(layout, array)).second;
    const auto [start, bytes] = array.span();
    if (!bytes) return fresh_array(layout, array);
    py::array copy = room_for(layout, bytes);
    pool_.device->download(copy.mutable_data(), array.data + start, bytes);
    array.data = static_cast<char*>(copy.mutable_data()) - start;
    return new_array(layout, array, copy, layout.writeable);
}

void Results::upload_filled() const {
    for (const auto& [original, copy] : filled_) pool_.device->upload(original, copy.data(), copy.nbytes());
}

}  // namespace lantern
