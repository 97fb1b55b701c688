#include "sparse_pattern.h"

#include <limits>

#include "vectors.h"

namespace lantern::sparse {
namespace {

// Leaves a negative number unless each index is from zero to `last`.
struct InRange {
    template <int, int, class I> KERNEL static void run(I* out, const I* indices, long count, I last) {
        using Bits = std::make_unsigned_t<I>;
        Bits signs = 0;
        for (long n = 0; n < count; ++n) signs |= Bits(indices[n]) | (Bits(last) - Bits(indices[n]));
        *out = I(signs);
    }
};

template <class I> bool are_below(const I* indices, long count, long limit) {
    I signs;
    dispatch<InRange>(&signs, indices, count, I(std::min<long>(limit - 1, std::numeric_limits<I>::max())));
    return signs >= 0;
}

template <class I> bool never_falls(const I* pointers, long steps) {
    int falls = 0;
    for (long n = 0; n < steps; ++n) falls |= pointers[n + 1] < pointers[n];
    return !falls;
}

}  // namespace

void Indices::check_below(long limit, long first, long stop) const {
    const bool is_sound = is_wide ? are_below(reinterpret_cast<long*>(data) + first, stop - first, limit)
                                  : are_below(reinterpret_cast<int*>(data) + first, stop - first, limit);
    if (!is_sound) reject_index();
}

void Pattern::check_sizes() const {
    if (height < 0 || width < 0) reject("its shape is negative");
    if (compressed == neither) {
        if (majors().size != size()) reject("its `row` and `col` differ in length");
    } else if (majors().size - 1 != major_limit()) {
        reject("the length of its `indptr` does not fit its shape");
    } else if (majors()[0] != 0 || majors()[major_limit()] != size()) {
        reject("its `indptr` does not run from zero to the number of its indices");
    }
}

void Pattern::check_pointers(long first, long stop) const {
    if (compressed == neither) return;
    const Indices pointers = majors();
    const bool rises = is_wide ? never_falls(reinterpret_cast<long*>(pointers.data) + first, stop - first)
                               : never_falls(reinterpret_cast<int*>(pointers.data) + first, stop - first);
    if (!rises || pointers[first] < 0 || pointers[stop] > size()) reject("its `indptr` decreases");
}

void Pattern::check_indices(long first, long stop) const {
    if (compressed == neither) majors().check_below(major_limit(), first, stop);
    minors().check_below(minor_limit(), start_of(first), start_of(stop));
}

void Pattern::check() const {
    check_sizes();
    check_pointers(0, runs());
    check_indices(0, runs());
}

}  // namespace lantern::sparse
