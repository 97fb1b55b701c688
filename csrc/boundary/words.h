// How lists and arrays lie in a program's words.
#pragma once

#include <lantern/abi.h>

#include <cstring>

namespace lantern::boundary {

using lt::Block;
using lt::Word;

template <class T>
T read_as(const void* from) {
    T value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

template <class T>
void write_as(void* to, T value) {
    std::memcpy(to, &value, sizeof value);
}

inline Word* rows_of(Block* table) { return reinterpret_cast<Word*>(table + 1); }

// A list is one row that refers to a table of its items.
struct ListHead {
    long length, capacity;
    Block* items;

    static constexpr long row[] = {3, 1, 2};
};

// The caller's array that an argument's block stands for.
template <class T>
T* array_behind(Block* argument) {
    return read_as<T*>(rows_of(argument));
}

// How far from the caller's array its copy on the device lies, or zero.
inline Word& shift_of(Block* argument) { return rows_of(argument)[1]; }

constexpr std::size_t largest_rank = 64;

// Where the elements of a caller's array are. Strides count bytes. Functions fill one in and return a bool, since
// GCC zeroes the whole of an empty `std::optional`, which costs more than loading the array.
struct Geometry {
    Geometry() {}  // the axes stay unset

    char* data;
    long rank, shape[largest_rank], strides[largest_rank];
    bool is_on_device = false;
};

// An array as a program holds it. Strides count elements.
struct ArrayWords {
    template <class Layout>
    ArrayWords(const Layout& layout, const Word* row)
        : block(read_as<Block*>(row + layout.at)),
          data(read_as<char*>(row + layout.at + 1)),
          rank(layout.sizes.size()),
          itemsize(layout.index),
          shape(row + layout.at + 2),
          strides(shape + rank) {}

    // From the lowest element to the end of the highest. `start` is an offset from `data`, which may be null.
    struct Span {
        long start, bytes;
    };

    Span span() const {
        long low = 0, high = 1;
        for (long axis = 0; axis < rank; ++axis) {
            if (shape[axis] == 0) return {0, 0};
            (strides[axis] < 0 ? low : high) += (shape[axis] - 1) * strides[axis];
        }
        return {low * itemsize, (high - low) * itemsize};
    }

    // The argument's block that it lies in, or else the block that owns its memory.
    Block* owner() const {
        Block* found = block;
        while (!found->is_argument && found->origin) found = found->origin;
        return found;
    }

    bool lies_as(const Geometry& other) const {
        if (other.rank != rank || other.data != data) return false;
        for (long axis = 0; axis < rank; ++axis) {
            if (other.shape[axis] != shape[axis]) return false;
            if (shape[axis] > 1 && other.strides[axis] != strides[axis] * itemsize) return false;
        }
        return true;
    }

    Block* block;
    char* data;
    long rank, itemsize;
    const Word *shape, *strides;
};

}  // namespace lantern::boundary
