// The tuned kernels of neural networks, for float and double. Images have their channels last.
//
// Each takes its operands as generated code lays them out. Every array but the inputs of attention is contiguous, `out`
// overlaps no other, and an optional array is absent if it is empty. No sum's order depends on the number of threads.
#pragma once

#include <lantern/memory.h>

namespace lantern {

template <class T> using Images = lt::Array<T, 4>;   // batch, height, width, channels
template <class T> using Filters = lt::Array<T, 4>;  // output channels, input channels of a group, height, width
template <class T> using Heads = lt::Array<T, 4>;    // batch, heads, length, features
template <class T> using PerChannel = lt::Array<T, 1>;
template <class T> using TwoPerChannel = lt::Array<T, 2>;

template <class T> long size_of(const lt::Array<T, 4>& x) { return x.shape[0] * x.strides[0]; }

// Along one axis, tap `t` of output `i` falls on input `i * stride - padding + t * dilation`, or on nothing.
struct Sliding {
    long stride, padding, dilation;
};

struct Geometry {
    Sliding axes[2];
    long groups;
};

template <class T> struct Convolve {
    Images<T> out, x;
    Filters<T> weight;
    PerChannel<T> bias;  // optional
    Geometry geometry;
    long rectify;
};

template <class T> struct ConvolveToInput {
    Images<T> out;
    Filters<T> weight;
    Images<T> y;
    Geometry geometry;
};

template <class T> struct ConvolveToWeight {
    Filters<T> out;
    Images<T> x, y;
    Geometry geometry;
};

// With no taps, the windows share the input out evenly, as in adaptive pooling.
struct Windows {
    Sliding axes[2];
    long taps[2];
};

// The value where the key is first greatest in each window. Without keys, the sum of the values.
template <class T> struct PoolWindows {
    Images<T> out, values, keys;
    Windows windows;
};

// The transpose of that: each value is added where it would have been taken from.
template <class T> struct Unpool : PoolWindows<T> {};

// The mean and the biased variance.
template <class T> struct Moments {
    TwoPerChannel<T> out;
    Images<T> x;
};

template <class T> struct Normalize {
    Images<T> out, x;
    TwoPerChannel<T> moments;
    PerChannel<T> weight, bias;
    Images<T> residual;  // optional
    double epsilon;
    long rectify;
};

// The adjoints of the bias and of the weight.
template <class T> struct NormalizeToAffine {
    TwoPerChannel<T> out;
    Images<T> adjoint, x;
    TwoPerChannel<T> moments;
    PerChannel<T> weight, bias;
    double epsilon;
    long rectify;
};

// The adjoint of the input, on which the moments depend too.
template <class T> struct NormalizeToInput {
    Images<T> out, adjoint, x;
    TwoPerChannel<T> moments;
    PerChannel<T> weight, bias;
    TwoPerChannel<T> affine;
    double epsilon;
    long rectify;
};

template <class T> struct Attention {
    Heads<T> query, key, value;
    Heads<T> mask;  // optional; added to the scores, along each axis or with a size of one
    double scale;
    long is_causal;
    double dropout;
    unsigned long position;  // in the random stream, of the first weight
};

template <class T> struct Attend {
    Heads<T> out;  // with the length before the heads
    Attention<T> given;
};

// The adjoints of the query, the key, the value and perhaps the mask, one after another.
template <class T> struct AttendToInputs {
    lt::Array<T, 1> out;
    Heads<T> adjoint;
    Attention<T> given;
    long wants_mask;
};

template <class T> void run(const Convolve<T>&);
template <class T> void run(const ConvolveToInput<T>&);
template <class T> void run(const ConvolveToWeight<T>&);
template <class T> void run(const PoolWindows<T>&);
template <class T> void run(const Unpool<T>&);
template <class T> void run(const Moments<T>&);
template <class T> void run(const Normalize<T>&);
template <class T> void run(const NormalizeToAffine<T>&);
template <class T> void run(const NormalizeToInput<T>&);
template <class T> void run(const Attend<T>&);
template <class T> void run(const AttendToInputs<T>&);

#define LANTERN_INSTANTIATE(Operands) \
    template void run(const Operands<float>&); \
    template void run(const Operands<double>&)

}  // namespace lantern
