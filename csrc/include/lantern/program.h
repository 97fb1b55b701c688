// The one header that generated code includes.
#pragma once

#include "lanes.h"
#include "memory.h"

namespace lt {

// A local function or continuation: a code pointer and a pointer to what it captured, which stays in its maker's frame.
template <class Signature>
class Function;

template <class Result, class... Params>
class Function<Result(Params...)> {
  public:
    template <class Lambda>
    void bind(const Lambda& lambda) {
        frame = &lambda;
        code = [](const void* captures, Params... params) { return (*static_cast<const Lambda*>(captures))(params...); };
    }
    Result operator()(Params... params) const { return code(frame, params...); }

  private:
    Result (*code)(const void*, Params...) = nullptr;
    const void* frame = nullptr;
};

// Both processors load a volatile byte as they do a relaxed atomic, and GCC optimises less around an atomic.
inline void poll(Context* cx) {
#ifdef __SANITIZE_THREAD__
    if (__atomic_load_n(cx->attention, __ATOMIC_RELAXED)) cx->attend(cx);
#else
    if (__builtin_expect(*cx->attention, 0)) cx->attend(cx);
#endif
}

// A loop that holds this is not vectorised. It makes no instruction.
inline void keep_order() { asm volatile(""); }

// A loop whose index is hidden cannot be counted, and so is never split. It makes no instruction either.
inline void hide(long& index) { asm("" : "+r"(index)); }

// The runtime keeps a margin below the mark for the frame itself and for the libraries that it calls.
[[gnu::always_inline]] inline void enter(Context* cx) {
    const char here = 0;
    if (__builtin_expect(reinterpret_cast<unsigned long>(&here) < reinterpret_cast<unsigned long>(cx->stack_mark), 0)) {
        cx->pass_stack_mark(cx);
    }
    poll(cx);
}

template <class Task>
void run_task(Context* own, long index, const void* captures) {
    (*static_cast<const Task*>(captures))(own, index);
}

template <class Task>
inline void parallel(Context* cx, long count, const Task& task) {
    if (count == 1) return task(cx, 0);
    cx->parallel(cx, count, run_task<Task>, &task);
}

template <class Task>
inline void in_turns(Context* cx, long count, const Task& task) {
    cx->in_turns(cx, count, run_task<Task>, &task);
}

// Keeps a loop out of its caller, so that it is compiled once and on its own.
// What stands between the kernels of a large network is optimised lightly: GCC's alias analysis would take most of its
// time there. A lambda inherits those settings, so kernels put them back.
#if defined(LANTERN_MOSTLY_KERNELS) && defined(__OPTIMIZE__) && !defined(__clang__)
#define LANTERN_EXACT "fp-contract=off", "wrapv", "no-math-errno", "no-trapping-math", "no-optimize-sibling-calls"
#define LANTERN_LIGHTLY __attribute__((optimize("Og", LANTERN_EXACT)))
#define LANTERN_FULLY __attribute__((optimize("O3", LANTERN_EXACT)))
#else
#define LANTERN_LIGHTLY
#define LANTERN_FULLY
#endif
#ifdef __clang__
#define LANTERN_APART __attribute__((noinline))
#else
#define LANTERN_APART __attribute__((noinline, noclone))
#endif
#define LANTERN_KERNEL LANTERN_APART LANTERN_FULLY

template <class Loop>
inline void split(Context* cx, long count, bool is_large, const Loop& kernel) {
    if (!is_large) return kernel(cx, 0, count);
    const auto run = [](Context* own, long first, long length, const void* captures) {
        (*static_cast<const Loop*>(captures))(own, first, length);
    };
    cx->split(cx, count, run, &kernel);
}

template <class T>
[[gnu::always_inline]] inline T chain_add(T a, T b, T c) {
    const T sum = lanes::detail::multiply_add(a, b, c);
    if (__builtin_expect(sum != sum, 0)) {
        __asm__ volatile("");  // as in `chain`
        if (a == 0 || b == 0) return c;
    }
    return sum;
}

template <class T>
inline T unpack(const Word* words) {
    T value;
    __builtin_memcpy(&value, words, sizeof value);
    return value;
}

template <class... Values>
struct Packed {
    static constexpr long count = (((sizeof(Values) + 7) / 8) + ... + 0);
    Word words[count + 1] = {};
    bool is_reference[count + 1] = {};

    explicit Packed(const Values&... values) {
        [[maybe_unused]] long at = 0;
        ((__builtin_memcpy(words + at, &values, sizeof values), is_reference[at] = __is_class(Values),
          at += (sizeof values + 7) / 8),
         ...);
    }
};

template <class... Values>
inline void finish(Context* cx, Values... values) {
    const Packed<Values...> packed(values...);
    cx->finish(cx, packed.words, packed.count);
}

template <class... Values>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Context* cx, long site, Values... values) {
    const Packed<Values...> packed(values...);
    cx->fail(cx, site, packed.words, packed.count);
    __builtin_unreachable();
}

template <class... Values>
inline void send(Context* cx, long site, Values... values) {
    const Packed<Values...> packed(values...);
    cx->send(cx, site, packed.words, packed.is_reference, packed.count);
}

// A contiguous array may have any stride along an axis of length one, and the kernels count on the usual one.
template <class T, int Rank>
inline Array<T, Rank> canonical(Array<T, Rank> x) {
    long stride = 1;
    for (int axis = Rank - 1; axis >= 0; stride *= x.shape[axis--]) x.strides[axis] = stride;
    return x;
}

template <class Number>
inline Number canonical(Number x) {
    return x;
}

template <class T, int Rank, class... Values>
[[gnu::noinline]] void run(Context* cx, Kernel kernel, const Array<T, Rank>& out, const Values&... values) {
    poll(cx);
    const Packed<Array<T, Rank>, Values...> packed(canonical(out), canonical(values)...);
    cx->tuned_kernel(cx, kernel, sizeof(T) == sizeof(double), packed.words);
}

// For a kernel that follows the strides of its operands.
template <class T, int Rank, class... Values>
[[gnu::noinline]] void run_strided(Context* cx, Kernel kernel, const Array<T, Rank>& out, const Values&... values) {
    poll(cx);
    const Packed<Array<T, Rank>, Values...> packed(canonical(out), values...);
    cx->tuned_kernel(cx, kernel, sizeof(T) == sizeof(double), packed.words);
}

[[maybe_unused]] constexpr bool store_in = false, add_to = true, plainly = false, chained = true, shared = true;

template <class T>
inline Strided<T> strided(const Array<T, 2>& x) {
    return {x.data, x.shape[0], x.shape[1], x.strides[0], x.strides[1]};
}

template <class T>
inline Strided<T> strided(const Array<T, 1>& column) {
    return {column.data, column.shape[0], 1, column.strides[0], 1};
}

template <int Rank>
inline void product(Context* cx, bool add, bool is_chained, const Array<float, Rank>& out, const Array<float, 2>& a,
                    const Array<float, Rank>& b, bool is_shared = false) {
    cx->multiply_floats(cx, out.data, strided(a), strided(b), add, is_chained, is_shared);
}

template <int Rank>
inline void product(Context* cx, bool add, bool is_chained, const Array<double, Rank>& out, const Array<double, 2>& a,
                    const Array<double, Rank>& b, bool is_shared = false) {
    cx->multiply_doubles(cx, out.data, strided(a), strided(b), add, is_chained, is_shared);
}

}  // namespace lt
