// The kernels of the query engine that are the same for every query. lantern/queries calls them on NumPy's arrays.
#pragma once

#include <pybind11/numpy.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <stdexcept>

namespace lantern::queries {

namespace py = pybind11;
using Word = std::uint64_t;
using Row = std::int32_t;
template <class T> using Exactly = py::array_t<T, py::array::c_style>;

// A contiguous vector of signed integers of any width. It can be used without the GIL.
struct Integers {
    const void* data;
    long width, size;

    explicit Integers(const py::array& array) : data(array.data()), width(array.itemsize()), size(array.size()) {
        if (!(array.flags() & py::array::c_style) || width > 8) throw std::invalid_argument("not a contiguous column");
    }

    template <class Use> [[gnu::always_inline]] auto typed(const Use& use) const {
        switch (width) {
            case 1: return use(static_cast<const std::int8_t*>(data));
            case 2: return use(static_cast<const std::int16_t*>(data));
            case 4: return use(static_cast<const std::int32_t*>(data));
            default: return use(static_cast<const std::int64_t*>(data));
        }
    }

    Word operator[](long row) const {
        return typed([&](const auto* values) { return Word(values[row]); });
    }
};

// Takes the weighted sum of a key's words to a slot. `Spread` in lantern/queries/indexes.py chooses the numbers.
struct Spread {
    Word offset, shift, last;

    Word slot(Word sum) const { return std::min((sum + offset) >> shift, last); }
};

void define_sieves(py::module_&);
void define_indexes(py::module_&);
void define_texts(py::module_&);

}  // namespace lantern::queries
