// The operands of the kernels that call LAPACK on each matrix of a stack.
#pragma once

#include <lantern/arrays.h>

#include "kernels.h"

namespace lantern::lapack {

// These are `Flag` in ops/lapack.py.
enum Flag : long { vectors = 1, full = 2, upper = 4, adjoint = 8, subset = 16 };

struct Settings {
    long count, rows, columns;  // of the matrices in `a`
    long sides;                 // the columns of those in `b`
    long is_complex, flags;
    long first, last;  // the eigenvalues of a subset
};

// Each array is flat, with its matrices in C order, and a complex number as two reals. `out` holds a whole stack for
// each result in turn, and then LAPACK's `info` for each matrix.
struct Operands {
    lt::Array<void, 1> out, a, b, c;
    Settings settings;
};

// For a caller that is not generated code.
inline void run(lt::Kernel kernel, bool is_double, void* out, long length, void* a, void* b, void* c, const Settings& settings) {
    const Operands operands{{nullptr, out, {length}, {1}}, {nullptr, a, {}, {}}, {nullptr, b, {}, {}}, {nullptr, c, {}, {}}, settings};
    lt::Word words[sizeof operands / sizeof(lt::Word)];
    __builtin_memcpy(words, &operands, sizeof operands);
    run_lapack_kernel(kernel, is_double, words);
}

}  // namespace lantern::lapack
