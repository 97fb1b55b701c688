// The parts of a plan: how a caller's objects correspond to the words of a program. Staging writes them.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

namespace lantern::boundary {

enum class Kind {
    any,        // matches anything and loads nothing
    constant,   // `object` itself
    equal,      // of `object`'s type and equal to it
    known,      // what register `index` holds
    instance,   // of exactly the type `object`
    number,     // of the type `object`, and `index` bytes wide, in the word `at`
    array,      // of the dtype `object`, whose elements are `index` bytes wide, in the words from `at`
    sequence,   // a list or tuple of the type `object`, with `index` items; only the length if there are no children
    dict,       // with the keys `object`, in order
    choice,     // one of the children, and the word `at` says which
    reference,  // to a table of heap class `index`, in the word `at`
    call,       // built by calling `object` on the children
    shared,     // its child, built once for each `index`
    gradient,   // the shadows, at level `index` and the epoch in the word `at`, of the snapshot that is its child
};

// Only the object model looks into a `Target`: it is one of Python's objects, or what a file has in its place.
template <class Target>
struct Layout {
    using List = std::vector<std::shared_ptr<Layout>>;

    Kind kind;
    Target object;
    long at = 0, index = 0;
    List children;
    // For an array: a size, or `free_size`, or `free_size - 1 - n` for one that must equal the word `n`.
    std::vector<long> sizes;
    bool is_float = false, is_bool = false, contiguous = false, writeable = false;
    // The words hold floats, which `index` and `sizes` describe: two for a number, and a last axis of two for an array.
    bool is_complex = false;
    bool written = false;      // whether the program may change it
    bool is_filled = false;    // in a message: whether the caller is to write the array, which is new
    bool is_mirrored = false;  // whether it is NumPy's array although the program runs on a GPU
    bool is_unique = false;    // whether it must be another object than those of all other steps that say so
    // If the program relies on how this array overlaps others: the `at` of the first in its group, and unless it is
    // alone there, its offset in bytes from that one, its shape and its strides. Groups must not overlap.
    std::vector<long> placement = {};

    static constexpr long free_size = -1;
};

// The records of one class, or lists with one kind of item. `Class` has the type and the names of the fields.
template <class Target, class Class>
struct HeapClass : Class {
    typename Layout<Target>::List fields;  // for lists, the one layout of their items
    std::vector<long> row;
    bool is_list;

    bool is_written() const {
        return std::any_of(fields.begin(), fields.end(), [](auto& field) { return field->written; });
    }
};

// What the caller does with the operands of a `check` or `send`.
template <class Target, class Action>
struct Handler {
    std::shared_ptr<Layout<Target>> layout;
    Action action;
    long slot;  // negative to be delivered at once; otherwise only the slot's last message is, when the call ends
};

}  // namespace lantern::boundary
