// The choice of a kernel for each product, and its division among threads. No sum's order depends on their number.
#include "products.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "blas.h"
#include "caches.h"
#include "packing.h"
#include "panel_kernel.h"
#include "thin_kernels.h"
#include "threads.h"
#include "watch.h"

namespace lantern {
namespace {

// Threads pay for a matrix-vector product once each can keep a sizeable part of the matrix in its own cache.
constexpr long shared_matrix_bytes = 128 << 10;
// Products, in multiplications. Up to `small_product`, packing the operands would cost more than it saves.
constexpr double small_product = 64 * 64 * 64, shared_product = 1 << 20;
constexpr long shallow_product = 4;
// Packing a matrix that outgrows the second-level cache takes as long as multiplying this many rows by it.
constexpr long few_rows = 32, streamed_bytes = 512 << 10;
// OpenBLAS takes the products that are large in every direction, one square of the result at a time.
constexpr long blas_square = 512;
// The totals of the kernels' runs would drift in turn, so long sums of floats go in sections, added as doubles.
constexpr long section_terms = 4096, most_section_groups = 32, small_result = 4096;
// A symmetric product of a long matrix goes in sections too, since a triangle is hard to share out evenly.
constexpr long largest_symmetric_sums = 1 << 20, narrowest_symmetric = 24;

template <class T> bool has_contiguous_rows(Matrix<T> a) { return a.column_stride == 1 || a.columns == 1; }

template <class T> Matrix<T> with_contiguous_rows(Matrix<T> a, Scratch<T>& scratch) {
    return has_contiguous_rows(a) ? a : pack(a, scratch.reserve(a.rows * a.columns));
}

template <class T> long bytes_of(const Matrix<T>& a) { return a.rows * a.columns * long(sizeof(T)); }

template <class T> void matvec_by_rows(T* out, const Matrix<T>& a, const T* x, long x_stride, bool add) {
    Scratch<T> scratch;
    const Matrix<T> column = transposed(with_contiguous_rows(Matrix<T>{x, 1, a.columns, 0, x_stride}, scratch));
    const auto part = [=](long first, long count) {
        dispatch<InBands<Dots>>(out + first, 1L, rows_of(a, first, count), column, add);
    };
    if (bytes_of(a) < shared_matrix_bytes) return part(0, a.rows);
    share_range(a.rows, 16, part);
}

// `a` is a part of `whole`. What a thread gets must not decide the order of a sum, nor does it say what fits in the cache.
template <class T> void add_columns(T* out, const Matrix<T>& a, const Matrix<T>& whole, const T* x, long x_stride, bool add) {
    // A strip takes a short piece of every column. Few columns at a time keep those streams within the reach of the
    // prefetcher and the TLB, and from beyond the cache it is faster still to read each column to its end.
    const bool is_tall = whole.rows * sizeof(T) > 1536, streams = is_tall && bytes_of(whole) > 2 * block_bytes();
    const long band = is_tall ? 64 : longest_run;
    for (long first = 0; first < a.columns; first += band) {
        long count = std::min(band, a.columns - first);
        Matrix<T> factors{x + first * x_stride, 1, count, 0, x_stride};
        Matrix<T> columns{a.data + first * a.column_stride, count, a.rows, a.column_stride, 1};
        if (streams) dispatch<ScaledRows>(out, factors, columns, add || first > 0);
        else dispatch<Tiles<1>>(out, a.rows, factors, columns, add || first > 0);
    }
}

// Threads take whole columns, which are the rows that they took in the product with the transpose. Each group of columns
// has its own sum, and the groups are fixed by the shape.
template <class T> void matvec_by_columns(T* out, const Matrix<T>& a, const T* x, long x_stride, bool add) {
    if (bytes_of(a) < shared_matrix_bytes) return add_columns(out, a, a, x, x_stride, add);
    if (a.rows > 8 * a.columns) {
        return share_range(a.rows, 256, [=](long first, long count) {
            add_columns(out + first, rows_of(a, first, count), a, x, x_stride, add);
        });
    }
    long groups = 2;
    while (groups < 32 && 4 * groups * shared_matrix_bytes <= bytes_of(a)) groups *= 2;
    const auto start_of = [=](long group) {  // the kernels take eight columns at a time
        const long start = a.columns * group / groups;
        return group == groups || start < 8 ? start : start / 8 * 8;
    };
    const long spacing = (a.rows + 15) / 16 * 16;
    Scratch<T> scratch;
    T* const sums = scratch.reserve((groups - 1) * spacing);
    share_range(groups, 1, [=](long first, long count) {
        for (long group = first; group < first + count; ++group) {
            const long start = start_of(group), width = start_of(group + 1) - start;
            T* const target = group == 0 ? out : sums + (group - 1) * spacing;
            add_columns(target, columns_of(a, start, width), a, x + start * x_stride, x_stride, add && group == 0);
        }
    });
    for (long group = 1; group < groups; ++group) {
        for (long i = 0; i < a.rows; ++i) out[i] += sums[(group - 1) * spacing + i];
    }
}

template <class T> void matvec_strided(T* out, const Matrix<T>& a, const T* x, long x_stride, bool add) {
    if (!add) std::fill_n(out, a.rows, T(0));
    // Bands of rows give independent sums, and reuse cache lines whichever stride is the shorter.
    constexpr long band = 8;
    for (long first = 0; first < a.rows; first += band) {
        long count = std::min(band, a.rows - first);
        const T* rows = a.data + first * a.row_stride;
        double sums[band] = {};
        for (long j = 0; j < a.columns; ++j) {
            for (long i = 0; i < count; ++i) sums[i] += rows[i * a.row_stride + j * a.column_stride] * x[j * x_stride];
        }
        for (long i = 0; i < count; ++i) out[first + i] += T(sums[i]);
    }
}

// Each thread packs its own part of `b`, or all of it.
template <class T> void multiply_by_panels(T* out, Matrix<T> a, Matrix<T> b, bool add, bool is_shared) {
    const auto rows = [=](long first, long count) {
        dispatch<Panels>(out + first * b.columns, b.columns, rows_of(a, first, count), b, add);
    };
    const auto columns = [=](long first, long count) {
        dispatch<Panels>(out + first, b.columns, a, columns_of(b, first, count), add);
    };
    if (!is_shared) rows(0, a.rows);
    else if (a.rows > b.columns) share_range(a.rows, Panels::rows, rows);
    else share_range(b.columns, 32, columns);
}

template <class T> bool is_streamed(Matrix<T> a, Matrix<T> b) {
    const bool has_long_runs = b.column_stride == 1 ? b.columns >= 128 : b.row_stride == 1 && b.rows >= 128;
    return a.rows <= few_rows && bytes_of(b) >= streamed_bytes && has_long_runs;
}

// Reads `b` once, in the order in which it lies.
template <class T> void multiply_streaming(T* out, Matrix<T> a, Matrix<T> b, bool add) {
    Scratch<T> scratch;
    a = with_contiguous_rows(a, scratch);
    share_range(b.columns, 64, [=](long first, long count) {
        const Matrix<T> part = columns_of(b, first, count);
        if (b.column_stride != 1) return dispatch<InBands<DotTiles>>(out + first, b.columns, a, part, add);
        constexpr long band = 32;
        for (long k = 0; k < b.rows; k += band) {
            const long depth = std::min(band, b.rows - k);
            dispatch<Tiles<4>>(out + first, b.columns, columns_of(a, k, depth), rows_of(part, k, depth), add || k > 0);
        }
    });
}

// Whether it is a matrix times its own transpose, and large enough to gain from that.
template <class T> bool is_symmetric(Matrix<T> a, Matrix<T> b) {
    return a.data == b.data && a.rows == b.columns && a.row_stride == b.column_stride && a.column_stride == b.row_stride &&
           a.rows >= narrowest_symmetric && double(a.rows) * double(a.rows) * double(a.columns) > small_product;
}

// Computes one triangle, in bands of rows that take the same work, and mirrors it.
template <class T> void multiply_symmetric(T* out, Matrix<T> a, Matrix<T> b) {
    const long size = a.rows, bands = double(size) * double(size) * double(a.columns) > 2 * shared_product ? thread_count() : 1;
    const auto start_of = [=](long band) {
        return band == bands ? size : long(size * std::sqrt(double(band) / double(bands))) / Panels::rows * Panels::rows;
    };
    share_range(bands, 1, [=](long band, long count) {
        const long first = start_of(band), stop = start_of(band + count);
        if (first < stop) dispatch<Panels>(out + first * size, size, rows_of(a, first, stop - first), columns_of(b, 0, stop), false, first);
    });
    constexpr long side = 32;
    for (long top = 0; top < size; top += side) {
        for (long i = top + 1; i < size; ++i) {
            for (long j = top; j < std::min(top + side, i); ++j) out[j * size + i] = out[i * size + j];
        }
    }
}

template <class T> bool suits_blas(Matrix<T> a, Matrix<T> b) {
    return std::min({a.rows, a.columns, b.columns}) >= blas_square && std::max(a.rows, b.columns) >= 2 * blas_square &&
           fits_blas(a) && fits_blas(b) && has_blas();
}

}  // namespace

template <class T> void matvec(T* out, Matrix<T> a, const T* x, long x_stride, bool add) {
    if (a.rows == 0 || a.columns == 0) {
        if (!add) std::fill_n(out, a.rows, T(0));
    } else if (a.row_stride == 1 && a.rows > 1 && (a.column_stride != 1 || a.columns == 1)) {
        matvec_by_columns(out, a, x, x_stride, add);
    } else if (has_contiguous_rows(a)) {
        matvec_by_rows(out, a, x, x_stride, add);
    } else {
        matvec_strided(out, a, x, x_stride, add);
    }
}

namespace {

template <class T> void multiply(T* out, Matrix<T> a, Matrix<T> b, bool add) {
    const double work = double(a.rows) * double(a.columns) * double(b.columns);
    if (work == 0) {
        if (!add) std::fill_n(out, a.rows * b.columns, T(0));
    } else if (b.columns == 1) {
        matvec(out, a, b.data, b.row_stride, add);
    } else if (a.rows == 1) {
        matvec(out, transposed(b), a.data, a.column_stride, add);
    } else if (!add && is_symmetric(a, b)) {
        multiply_symmetric(out, a, b);
    } else if (is_streamed(a, b)) {
        multiply_streaming(out, a, b, add);
    } else if (suits_blas(a, b)) {
        blas_gemm(out, a, b, add, blas_square);
    } else if (work > small_product && a.columns > shallow_product) {
        multiply_by_panels(out, a, b, add, work > shared_product);
    } else {
        Scratch<T> scratch;
        b = with_contiguous_rows(b, scratch);
        for (long k = 0; k < a.columns; k += longest_run) {
            const long depth = std::min(longest_run, a.columns - k);
            dispatch<Tiles<4>>(out, b.columns, columns_of(a, k, depth), rows_of(b, k, depth), add || k > 0);
        }
    }
}

// Threads share out a large result. A small one would not occupy them, so they share out fixed groups of sections.
template <class T> void multiply_in_sections(T* out, Matrix<T> a, Matrix<T> b, bool add) {
    const long size = a.rows * b.columns, sections = divide_up(a.columns, section_terms);
    const long groups = size <= small_result ? std::min(sections, most_section_groups)
                        : is_symmetric(a, b) ? std::clamp(largest_symmetric_sums / size, 1L, std::min(sections, most_section_groups))
                                             : 1;
    std::vector<double> sums(groups * size);
    std::vector<T> parts(groups * size);
    share_fallible_range(groups, [&](long first, long count) {
        for (long section = 0; section < sections && !is_interrupted(); ++section) {
            const long group = section * groups / sections, k = section * section_terms;
            if (group < first || group >= first + count) continue;
            const long depth = std::min(section_terms, a.columns - k);
            multiply(&parts[group * size], columns_of(a, k, depth), rows_of(b, k, depth), false);
            for (long n = group * size; n < (group + 1) * size; ++n) sums[n] += parts[n];
        }
    });
    for (long n = 0; n < size; ++n) {
        double total = add ? out[n] : 0;
        for (long group = 0; group < groups; ++group) total += sums[group * size + n];
        out[n] = T(total);
    }
}

}  // namespace

template <class T> void gemm(T* out, Matrix<T> a, Matrix<T> b, bool add) {
    const bool is_long = a.columns > 2 * section_terms && a.rows * b.columns > 0, would_drift = sizeof(T) < sizeof(double);
    (is_long && (would_drift || is_symmetric(a, b)) ? multiply_in_sections<T> : multiply<T>)(out, a, b, add);
}

template void matvec(float*, Matrix<float>, const float*, long, bool);
template void matvec(double*, Matrix<double>, const double*, long, bool);
template void gemm(float*, Matrix<float>, Matrix<float>, bool);
template void gemm(double*, Matrix<double>, Matrix<double>, bool);

}  // namespace lantern
