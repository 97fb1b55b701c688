// Making arrays and tables, their reference counts and their shadows.
#pragma once

#include "arrays.h"

namespace lt {

template <class Row>
struct Table {
    Block* owner;
    Row& operator[](long row) const { return reinterpret_cast<Row*>(reinterpret_cast<char*>(owner) + sizeof(Block))[row]; }
};

// Stands for the rows of a table that lives in a frame. It is a macro because `alloca` must run in that frame.
#define LANTERN_ROWS_IN_FRAME(Row, count) static_cast<Row*>(__builtin_alloca(sizeof(Row) * (count)))

// Only a program with a parallel loop pays for atomic counts.
inline long count(Block* block, long change) {
#ifdef LANTERN_THREADS
    return __atomic_add_fetch(&block->references, change, __ATOMIC_RELAXED);
#else
    return block->references += change;
#endif
}

template <class Reference>
inline void retain(const Reference& x) {
    if (x.owner) count(x.owner, 1);
}

template <class Reference>
inline void release(Context* cx, const Reference& x) {
    if (x.owner && count(x.owner, -1) == 0) cx->destroy(cx, x.owner);
}

template <class Reference>
inline void assign(Context* cx, Reference& cell, const Reference& x) {
    retain(x);
    release(cx, cell);
    cell = x;
}

// A count too large to hold comes out negative, which the runtime refuses.
template <class... Sizes>
inline long bytes_of(long bytes, Sizes... sizes) {
    return (__builtin_mul_overflow(bytes, long{sizes}, &bytes) || ...) ? -1 : bytes;
}

template <class T, class... Sizes>
inline auto empty(Context* cx, Sizes... sizes) {
    Block* block = cx->allocate(cx, bytes_of(sizeof(T), sizes...), false);
    return dense(block, reinterpret_cast<T*>(block + 1), sizes...);
}

template <class T, class... Sizes>
inline auto zeros(Context* cx, Sizes... sizes) {
    Block* block = cx->allocate(cx, bytes_of(sizeof(T), sizes...), true);
    return dense(block, reinterpret_cast<T*>(block + 1), sizes...);
}

// Takes the room in the frame if that is enough.
template <bool Zeroed, class T, long Count, class... Sizes>
inline auto in_room(T (&room)[Count], Context* cx, Sizes... sizes) {
    const long bytes = bytes_of(sizeof(T), sizes...);
    if (static_cast<unsigned long>(bytes) > sizeof room) return Zeroed ? zeros<T>(cx, sizes...) : empty<T>(cx, sizes...);
    if (Zeroed) {
        for (long n = 0; n < Count; ++n) room[n] = 0;
    }
    return dense(nullptr, room, sizes...);
}

// The value of a variable on a path that does not use it.
template <class T, long Count, class... Sizes>
inline auto undefined(Sizes... sizes) {
    static T nothing[Count + 1];
    return dense(nullptr, nothing, sizes...);
}

template <class Row>
inline Table<Row> table(Context* cx, long rows) {
    const bool holds_references = Row::layout[1] > 0;
    Block* block = cx->allocate(cx, bytes_of(sizeof(Row), rows), holds_references);
    block->row = Row::layout;
    return {block};
}

// It has no header, and nothing looks for one. Even one of no rows takes a section, so that its address is not null.
template <class Row>
inline Table<Row> on_tape(Context* cx, long rows) {
    const long bytes = bytes_of(sizeof(Row), rows);
    const auto room = static_cast<unsigned long>(cx->tape_end - cx->tape_top);
    if (__builtin_expect(static_cast<unsigned long>(bytes) >= room, 0)) cx->extend_tape(cx, bytes);
    char* const start = cx->tape_top;
    cx->tape_top = start + bytes;
    return {reinterpret_cast<Block*>(start - sizeof(Block))};
}

inline long mark_tape(Context* cx) { return reinterpret_cast<long>(cx->tape_top); }

inline void rewind_tape(Context* cx, long mark) {
    if (mark != mark_tape(cx)) cx->rewind_tape(cx, mark);
}

struct Extent {
    char *begin, *end;
};

template <class T, int Rank>
inline Extent extent(const Array<T, Rank>& x) {
    T *low = x.data, *high = x.data + 1;
    if constexpr (Rank > 0) {
        for (int axis = 0; axis < Rank; ++axis) {
            if (x.shape[axis] == 0) return {reinterpret_cast<char*>(x.data), reinterpret_cast<char*>(x.data)};
            (x.strides[axis] < 0 ? low : high) += (x.shape[axis] - 1) * x.strides[axis];
        }
    }
    return {reinterpret_cast<char*>(low), reinterpret_cast<char*>(high)};
}

template <class A, class B>
inline bool overlap(const A& a, const B& b) {
    const Extent first = extent(a), second = extent(b);
    return first.begin < first.end && second.begin < second.end && first.begin < second.end && second.begin < first.end;
}

// NumPy copies a vector without a temporary unless the strides have opposite signs. It goes up through memory, or down
// if the source starts below the target and reaches it.
template <class T>
inline bool rereads(const Array<T, 1>& target, const Array<T, 1>& source) {
    long step = target.strides[0], stride = source.strides[0];
    if (step == stride || step * stride <= 0 || !overlap(target, source)) return false;
    const long count = target.shape[0], first = step < 0 ? count - 1 : 0;
    const long gap = (source.data + first * stride) - (target.data + first * step);
    if (step < 0) step = -step, stride = -stride;
    const bool downwards = gap < 0 && gap + count * stride > 0;
    for (long read = 0; read < count; ++read) {
        const long offset = gap + read * stride, written = offset / step;
        const bool is_shared = offset % step == 0 && 0 <= written && written < count;
        if (is_shared && (downwards ? written > read : written < read)) return true;
    }
    return false;
}

template <class T, int Rank>
inline Array<T, Rank> shadow(Context* cx, Array<T, Rank> x, long epoch, int level) {
    if (x.owner) {
        long offset;
        x.owner = cx->shadow(cx, x.owner, epoch, level, &offset);
        x.data = reinterpret_cast<T*>(reinterpret_cast<char*>(x.data) + offset);
    }
    return x;
}

template <class Row>
inline Table<Row> shadow(Context* cx, Table<Row> x, long epoch, int level) {
    long offset;
    return {x.owner ? cx->shadow(cx, x.owner, epoch, level, &offset) : nullptr};
}

template <class T, int Rank>
inline Array<T, Rank> fork(Context* cx, Array<T, Rank> x, long, int level) {
    const Extent span = extent(x);
    x.owner = cx->fork(cx, x.owner, span.begin, span.end - span.begin, level);
    return x;
}

template <class Row>
inline Table<Row> snapshot(Context* cx, Table<Row> x) {
    return {x.owner ? cx->snapshot(cx, x.owner) : nullptr};
}

}  // namespace lt
