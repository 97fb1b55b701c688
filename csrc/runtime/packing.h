// Parts of strided matrices, and copies of them with contiguous rows.
#pragma once

#include <algorithm>
#include <memory>

#include "products.h"
#include "threads.h"
#include "vectors.h"

namespace lantern {

// Room for a packed operand, on the stack if it is small.
template <class T> class Scratch {
public:
    T* reserve(long count) {
        if (count <= capacity) return local_;
        heap_.reset(new T[count]);
        return heap_.get();
    }

private:
    static constexpr long capacity = 8192 / sizeof(T);
    alignas(64) T local_[capacity];
    std::unique_ptr<T[]> heap_;
};

template <class T> Matrix<T> transposed(Matrix<T> a) {
    return {a.data, a.columns, a.rows, a.column_stride, a.row_stride};
}

template <class T> Matrix<T> rows_of(Matrix<T> a, long first, long count) {
    return {a.data + first * a.row_stride, count, a.columns, a.row_stride, a.column_stride};
}

template <class T> Matrix<T> columns_of(Matrix<T> a, long first, long count) {
    return {a.data + first * a.column_stride, a.rows, count, a.row_stride, a.column_stride};
}

// Interleaving the first half of the rows with the second, once for each bit of their number, transposes a square.
template <class T, int... lane>
KERNEL void transpose_square(const T* from, long from_stride, T* to, long to_stride, std::integer_sequence<int, lane...>) {
    constexpr int side = sizeof...(lane), half = side / 2;
    Vector<T, side> rows[] = {load<side>(from + lane * from_stride)...};
    UNROLLED for (int round = 1; round < side; round *= 2) {
        const Vector<T, side> before[] = {rows[lane]...};
        UNROLLED for (int i = 0; i < half; ++i) {
            rows[2 * i] = shuffle<T, (lane / 2 + lane % 2 * side)...>(before[i], before[i + half]);
            rows[2 * i + 1] = shuffle<T, (half + lane / 2 + lane % 2 * side)...>(before[i], before[i + half]);
        }
    }
    (store(to + lane * to_stride, rows[lane]), ...);
}

template <int lanes, int count, class T> KERNEL void copy_vectors(const T* from, T* to) {
    UNROLLED for (int n = 0; n < count; n += lanes) store(to + n, load<lanes>(from + n));
}

template <class T> KERNEL void copy_elements(Matrix<T> a, T* to, long row_stride) {
    for (long i = 0; i < a.rows; ++i) {
        for (long j = 0; j < a.columns; ++j) to[i * row_stride + j] = a.data[i * a.row_stride + j * a.column_stride];
    }
}

// Copies `a` to rows that are `row_stride` apart.
template <class T> KERNEL void copy_rows(Matrix<T> a, T* to, long row_stride) {
    constexpr int side = 16 / sizeof(T);
    if (a.row_stride != 1 || a.column_stride == 1) return copy_elements(a, to, row_stride);
    const long rows = a.rows / side * side, columns = a.columns / side * side;
    for (long j = 0; j < columns; j += side) {
        for (long i = 0; i < rows; i += side) {
            transpose_square(a.data + j * a.column_stride + i, a.column_stride, to + i * row_stride + j, row_stride,
                             std::make_integer_sequence<int, side>());
        }
    }
    copy_elements(columns_of(rows_of(a, 0, rows), columns, a.columns - columns), to + columns, row_stride);
    copy_elements(rows_of(a, rows, a.rows - rows), to + rows * row_stride, row_stride);
}

// Copies `a` to `storage` in C order and describes the copy.
template <class T> Matrix<T> pack(Matrix<T> a, T* storage) {
    copy_rows(a, storage, a.columns);
    return {storage, a.rows, a.columns, a.columns, 1};
}

// Copies the transpose of a large matrix to `out` in C order.
template <class T> void transpose_into(T* out, Matrix<T> a) {
    constexpr long side = 64;
    share_range(a.columns, a.rows * a.columns < 32768 ? a.columns : 16, [=](long first, long count) {
        for (long j = first; j < first + count; j += side) {
            for (long i = 0; i < a.rows; i += 4 * side) {
                const Matrix<T> part = rows_of(columns_of(a, j, std::min(side, first + count - j)), i, std::min(4 * side, a.rows - i));
                copy_rows(transposed(part), out + j * a.rows + i, a.rows);
            }
        }
    });
}

}  // namespace lantern
