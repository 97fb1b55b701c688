// What generated code and the runtime agree on. Like every header here, it includes no standard one: they are slow
// to compile.
#pragma once

namespace lt {

// Values cross the boundary in 8-byte words. A narrow number takes the first bytes of its word.
using Word = long;

// The header of a counted piece of memory. An array's elements or a table's rows follow it.
struct alignas(64) Block {
    long references;
    char* base;         // where the bytes start, which is elsewhere for an argument or a fork
    long bytes;
    const long* row;    // for a table: words in a row, the number of references in it, and their offsets
    Block* shadow;      // the first of its shadows
    Block* next;        // the next shadow of the same block, or the next free block
    Block* origin;      // whose shadows this block shares
    long epoch : 39;    // for a shadow: the run that it belongs to
    long level : 14;    // for a shadow, or a fork: the differentiation that it belongs to
    long size_class : 9;
    unsigned long is_argument : 1;
    unsigned long is_on_device : 1;  // whether `base` is an address on a GPU. A header never is
};
static_assert(sizeof(Block) == 64);

template <class T>
struct Strided {
    const T* data;
    long rows, columns, row_stride, column_stride;
};

// By family, as the runtime's kernels.h expects. Its network_kernels.h, fourier.cpp, lapack.h, search_kernels.h and
// sparse_kernels.h list their operands.
enum class Kernel {
    convolve,
    convolve_to_input,
    convolve_to_weight,
    pool,
    unpool,
    moments,
    normalize,
    normalize_to_affine,
    normalize_to_input,
    attend,
    attend_to_inputs,
    fourier,
    fourier_of_reals,
    fourier_to_reals,
    gesv,
    getrf,
    getrs,
    trtrs,
    potrf,
    geqrf,
    gesdd,
    gelsd,
    gees,
    geev,
    syev,
    syevd,
    syevr,
    syevx,
    sygv,
    sygvd,
    sygvx,
    sort_float32,
    sort_float64,
    sort_int32,
    sort_int64,
    place_extremes_float32,
    place_extremes_float64,
    place_extremes_int32,
    place_extremes_int64,
    count_marks,
    list_marks,
    scale_wide,
    is_ordered,
    is_same_pattern,
    row_pointers,
    order_by_rows,
    entry_rows,
    kept_places,
    kept_pointers,
    union_pointers,
    union_columns,
    product_pointers,
    product_columns,
    pick,
    put_back,
    look_up,
    sample,
    densify,
    product_values,
    substitute,
    sparse_product,
    sampled_product,
};

namespace device {

// Work for a GPU: a generated kernel, or else a routine of NVIDIA's libraries.
struct Command {
    const void* kernel;
    int blocks, threads;
    bool may_fail;  // whether the kernel holds a check
    int routine, element_bytes;
};

// Where kernels record the first check that fails. Later kernels then do nothing.
struct Report {
    static constexpr int most_operands = 16;

    const Word* launch;         // the arguments of the kernel that failed, or null
    unsigned long long lead;    // the complement of the earliest iteration that has failed in it
    int lock;
    long site, count;
    Word operands[most_operands];
};

}  // namespace device

struct Context;

// Some iterations of a loop. Its context serves only to look for Ctrl-C.
using Part = void (*)(Context*, long first, long length, const void* captures);

// One call's state, and the runtime's services. A service that fails does not return: it jumps to the entry point.
struct Context {
    const char* stack_mark;
    const volatile bool* attention;  // set now and then, so that a long call can look for Ctrl-C
    long epoch;
    char *tape_top, *tape_end;  // the room that is left in the newest section of the tape

    void (*pass_stack_mark)(Context*);
    void (*attend)(Context*);
    Block* (*allocate)(Context*, long bytes, bool zeroed);
    void (*destroy)(Context*, Block*);
    void (*extend_tape)(Context*, long bytes);
    void (*rewind_tape)(Context*, long mark);
    Block* (*shadow)(Context*, Block*, long epoch, int level, long* offset);
    Block* (*fork)(Context*, Block*, char* base, long bytes, int level);
    Block* (*snapshot)(Context*, Block*);
    void (*finish)(Context*, const Word*, long count);
    void (*fail)(Context*, long site, const Word*, long count);
    void (*send)(Context*, long site, const Word*, const bool* is_reference, long count);
    void (*parallel)(Context*, long count, void (*task)(Context*, long, const void*), const void* captures);
    void (*in_turns)(Context*, long count, void (*task)(Context*, long, const void*), const void* captures);
    void (*split)(Context*, long count, Part, const void* captures);
    // A `shared` product is one with a vector, in a task of `in_turns`. Other tasks may run before it returns.
    void (*multiply_floats)(Context*, float* out, const Strided<float>&, const Strided<float>&, bool add, bool chained,
                            bool shared);
    void (*multiply_doubles)(Context*, double* out, const Strided<double>&, const Strided<double>&, bool add, bool chained,
                             bool shared);
    void (*tuned_kernel)(Context*, Kernel, bool is_double, const Word* operands);
    void (*lap)(Context*, long section);  // for a profile: the time from here on belongs to this section

    // For programs that run on a GPU.
    Block* (*allocate_on_device)(Context*, long bytes);
    void* (*zeros_on_device)(Context*, long bytes);
    void (*enqueue)(Context*, const device::Command&, const Word* operands, long count);
    long (*measure)(Context*, const device::Command&, const Word* operands, long count);
    void (*fetch)(Context*, void* to, const void* from, long bytes);
    void (*confirm)(Context*);
};

}  // namespace lt
