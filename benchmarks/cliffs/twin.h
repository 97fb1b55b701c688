// What the twins share. A twin keeps its tape in a static vector, so that only its first call allocates one.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

// One item of the program's `data()`, in C order. A scalar has one element.
struct Argument {
    const void* data;
    long size;
    long shape[4];

    const double* reals() const { return static_cast<const double*>(data); }
    const long* integers() const { return static_cast<const long*>(data); }
};

// Writes the parts of the derivative end to end, whatever `out` held.
extern "C" void twin(const Argument* args, double* __restrict out);
