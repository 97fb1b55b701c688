// A plan whose layouts refer to Python's objects.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <cstdlib>

#include "../boundary/plan.h"
#include "../boundary/words.h"
#include "../runtime/call.h"

namespace lantern {

namespace py = pybind11;
using boundary::ArrayWords, boundary::Kind, boundary::largest_rank, boundary::read_as, boundary::write_as;

struct PythonClass {
    py::object type;
    std::vector<py::object> names;

    bool is_tuple() const { return PyType_FastSubclass(reinterpret_cast<PyTypeObject*>(type.ptr()), Py_TPFLAGS_TUPLE_SUBCLASS); }
};

using Layout = boundary::Layout<py::object>;
using HeapClass = boundary::HeapClass<py::object, PythonClass>;
using Handler = boundary::Handler<py::object, py::object>;  // its action is a function of the operands

// Of NumPy's array or CuPy's.
struct ArrayFacts : boundary::Geometry {
    ArrayFacts() {}  // the axes stay unset

    py::object dtype;
    bool contiguous, writeable;

    // Whether it has the layout's dtype. A complex array then becomes the floats that the layout describes.
    bool take_as(const Layout& layout) {
        if (!dtype.is(layout.object) && !py::detail::npy_api::get().PyArray_EquivTypes_(dtype.ptr(), layout.object.ptr())) return false;
        if (!layout.is_complex) return true;
        const auto is_whole_elements = [&](long stride) { return stride % (2 * layout.index) == 0; };
        if (rank == largest_rank || !std::all_of(strides, strides + rank, is_whole_elements)) return false;
        shape[rank] = 2;
        strides[rank++] = layout.index;
        return true;
    }

    // Not so if each axis steps over all that those with shorter strides reach. `lantern.arrays` has the same rule.
    bool may_overlap_itself(long itemsize) const {
        for (long axis = 0; axis < rank && !contiguous; ++axis) {
            const long step = std::abs(strides[axis]);
            long reach = itemsize;
            for (long other = 0; other < rank; ++other) {
                const long stride = std::abs(strides[other]);
                if (other != axis && stride <= step) reach += (shape[other] - 1) * stride;
            }
            if (shape[axis] > 1 && step < reach) return true;
        }
        return false;
    }
};

// What fetching an absent key or attribute gives.
py::handle missing();

inline py::object checked(PyObject* fresh) {
    if (!fresh) throw py::error_already_set();
    return py::reinterpret_steal<py::object>(fresh);
}

// Where a NumPy scalar keeps its value, as `PyArrayScalar_VAL` documents.
inline char* scalar_value(PyObject* scalar) { return reinterpret_cast<char*>(scalar + 1); }

}  // namespace lantern
