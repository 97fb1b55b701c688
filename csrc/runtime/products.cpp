// Kernels for matrix-vector and small matrix products, and the choice between them and BLAS.
//
// A kernel is written once for any number of lanes and inlined whole into one entry point per instruction set. No
// kernel has a scalar tail or reads outside its operands: a row that is not a whole number of vectors ends with a
// vector that overlaps the one before, and a row shorter than a vector is handed to the kernel of half the width.
#include "products.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <type_traits>
#include <utility>

#include "blas.h"

// Vectors are passed only to functions that are always inlined, so their calling convention does not matter.
#pragma GCC diagnostic ignored "-Wpsabi"

#define KERNEL [[gnu::always_inline]] inline
// Arrays of accumulators live in registers only if every loop over them is unrolled.
#define UNROLLED _Pragma("GCC unroll 32")

namespace lantern {
namespace {

template <class T, int lanes> struct VectorOf {
    typedef T type __attribute__((vector_size(lanes * sizeof(T))));
};
template <class T> struct VectorOf<T, 1> {
    using type = T;
};
template <class T, int lanes> using Vector = typename VectorOf<T, lanes>::type;
template <class T> using SameSizeInteger = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;

template <int lanes, class T> KERNEL Vector<T, lanes> load(const T* from) {
    Vector<T, lanes> value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

template <class T, class V> KERNEL void store(T* to, const V& value) { std::memcpy(to, &value, sizeof value); }

// Clears all but the first `count` lanes. A product with zero would turn an infinity into NaN instead.
template <class T, class V, int... lane>
KERNEL V keep_first(const V& value, long count, std::integer_sequence<int, lane...>) {
    using Mask = Vector<SameSizeInteger<T>, sizeof...(lane)>;
    return V(Mask(value) & ((Mask{lane...} - SameSizeInteger<T>(count)) >> (8 * sizeof(T) - 1)));
}

// The sums of neighbouring lanes: those of `a`, then those of `b`.
template <class T, class V, int... lane>
KERNEL V add_neighbours(const V& a, const V& b, std::integer_sequence<int, lane...>) {
#ifdef __clang__
    return __builtin_shufflevector(a, b, (2 * lane)...) + __builtin_shufflevector(a, b, (2 * lane + 1)...);
#else
    using Indices = Vector<SameSizeInteger<T>, sizeof...(lane)>;
    return __builtin_shuffle(a, b, Indices{(2 * lane)...}) + __builtin_shuffle(a, b, Indices{(2 * lane + 1)...});
#endif
}

// The vectors, laid end to end, hold `rows` runs of `run` partial sums. Adds up all the runs together, which takes
// about one addition per row rather than one per row and halving.
template <int rows, int run, int lanes, class T> KERNEL void store_totals(T* out, Vector<T, lanes>* sums, bool add) {
    constexpr int vectors = std::max(rows * run / lanes, 1);
    if constexpr (run > 1) {
        UNROLLED for (int v = 0; v < vectors; v += 2) {
            sums[v / 2] = add_neighbours<T>(sums[v], sums[std::min(v + 1, vectors - 1)],
                                            std::make_integer_sequence<int, lanes>());
        }
        store_totals<rows, run / 2, lanes>(out, sums, add);
    } else {
        constexpr int width = std::min(rows, lanes);
        UNROLLED for (int v = 0; v < vectors; ++v) {
            Vector<T, width> totals;
            std::memcpy(&totals, &sums[v], sizeof totals);
            store(out + v * width, (add ? load<width>(out + v * width) : Vector<T, width>{}) + totals);
        }
    }
}

// out = a x by dot products, `rows` at a time, for contiguous `x` and contiguous rows of at least one element.
template <int lanes, int rows, class T> KERNEL void dot_rows(T* out, Matrix<T> a, const T* x, bool add) {
    // The first vector counts only the lanes that the second does not cover.
    long head = (a.columns - 1) % lanes + 1;
    for (; a.rows >= rows; a.rows -= rows, a.data += rows * a.row_stride, out += rows) {
        Vector<T, lanes> sums[rows];
        UNROLLED for (int i = 0; i < rows; ++i) {
            sums[i] = load<lanes>(a.data + i * a.row_stride) * load<lanes>(x);
            if constexpr (lanes > 1) sums[i] = keep_first<T>(sums[i], head, std::make_integer_sequence<int, lanes>());
        }
        for (long j = head; j < a.columns; j += lanes) {
            auto factor = load<lanes>(x + j);
            UNROLLED for (int i = 0; i < rows; ++i) sums[i] += load<lanes>(a.data + i * a.row_stride + j) * factor;
        }
        store_totals<rows, lanes, lanes>(out, sums, add);
    }
    if constexpr (rows > 1) dot_rows<lanes, rows / 2>(out, a, x, add);
}

struct Dots {
    template <int lanes, int registers, class T> KERNEL static void run(T* out, Matrix<T> a, const T* x, bool add) {
        if constexpr (lanes > 1) {
            if (a.columns < lanes) return run<lanes / 2, registers>(out, a, x, add);
        }
        dot_rows<lanes, 8>(out, a, x, add);
    }
};

// out = a b for a strip of columns that is `vectors` wide, counting a last vector that may overlap. Tiles of `rows`
// rows stay in registers while multiples of the rows of `b`, which are contiguous, are added to them.
template <int lanes, int rows, int vectors, class T>
KERNEL void multiply_strip(T* out, long out_stride, Matrix<T> a, Matrix<T> b, bool add) {
    if constexpr (vectors > 1) {
        if (b.columns <= (vectors - 1) * lanes) {
            return multiply_strip<lanes, rows, vectors - 1>(out, out_stride, a, b, add);
        }
    }
    long offsets[vectors];
    UNROLLED for (int v = 0; v < vectors; ++v) offsets[v] = v + 1 < vectors ? v * lanes : b.columns - lanes;

    for (; a.rows > 0; a.rows -= rows, a.data += rows * a.row_stride, out += rows * out_stride) {
        // A short last tile repeats its last row. As with the overlap, the copies load and store equal values.
        long row[rows];
        Vector<T, lanes> sums[rows][vectors];
        UNROLLED for (int i = 0; i < rows; ++i) {
            row[i] = std::min<long>(i, a.rows - 1);
            UNROLLED for (int v = 0; v < vectors; ++v) {
                sums[i][v] = add ? load<lanes>(out + row[i] * out_stride + offsets[v]) : Vector<T, lanes>{};
            }
        }
        for (long k = 0; k < b.rows; ++k) {
            UNROLLED for (int i = 0; i < rows; ++i) {
                T factor = a.data[row[i] * a.row_stride + k * a.column_stride];
                UNROLLED for (int v = 0; v < vectors; ++v) {
                    sums[i][v] += factor * load<lanes>(b.data + k * b.row_stride + offsets[v]);
                }
            }
        }
        UNROLLED for (int i = 0; i < rows; ++i) {
            UNROLLED for (int v = 0; v < vectors; ++v) store(out + row[i] * out_stride + offsets[v], sums[i][v]);
        }
    }
}

// out = a b, for `b` with contiguous rows of at least one element.
template <int rows> struct Tiles {
    template <int lanes, int registers, class T> KERNEL static void run(T* out, Matrix<T> a, Matrix<T> b, bool add) {
        if constexpr (lanes > 1) {
            if (b.columns < lanes) return run<lanes / 2, 0>(out, a, b, add);
        }
        // After narrowing, a row is less than two vectors long.
        constexpr int widest = registers == 0 ? 2 : rows == 1 ? registers * 3 / 4 : registers / (2 * rows);
        // Even shares with the larger ones last leave the last strip a whole vector to overlap with.
        long vectors = (b.columns + lanes - 1) / lanes;
        for (long strips = (vectors + widest - 1) / widest, first = 0; strips > 0; --strips) {
            long share = strips == 1 ? vectors : vectors / strips;
            long width = std::min(share * lanes, b.columns - first);
            Matrix<T> strip{b.data + first, b.rows, width, b.row_stride, 1};
            multiply_strip<lanes, rows, widest>(out + first, b.columns, a, strip, add);
            vectors -= share;
            first += width;
        }
    }
};

#ifdef __x86_64__
int widest_vector_bytes() {
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 16;
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") ? 64 : 32;
}

template <class Kernel, class T, class... Operands>
[[gnu::target("avx512f,avx512vl,fma")]] void run_avx512(T* out, const Operands&... operands) {
    Kernel::template run<64 / sizeof(T), 32>(out, operands...);
}

template <class Kernel, class T, class... Operands>
[[gnu::target("avx2,fma")]] void run_avx2(T* out, const Operands&... operands) {
    Kernel::template run<32 / sizeof(T), 16>(out, operands...);
}
#else
int widest_vector_bytes() { return 16; }
#endif

template <class Kernel, class T, class... Operands>
[[gnu::noinline]] void run_baseline(T* out, const Operands&... operands) {
    Kernel::template run<16 / sizeof(T), 16>(out, operands...);
}

// Not constant, so that tests can reach the narrower kernels.
[[maybe_unused]] int vector_bytes = widest_vector_bytes();

template <class Kernel, class T, class... Operands> void dispatch(T* out, const Operands&... operands) {
#ifdef __x86_64__
    if (vector_bytes == 64) return run_avx512<Kernel>(out, operands...);
    if (vector_bytes == 32) return run_avx2<Kernel>(out, operands...);
#endif
    run_baseline<Kernel>(out, operands...);
}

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

template <class T> bool has_contiguous_rows(Matrix<T> a) { return a.column_stride == 1 || a.columns == 1; }

template <class T> Matrix<T> with_contiguous_rows(Matrix<T> a, Scratch<T>& scratch) {
    return has_contiguous_rows(a) ? a : pack(a, scratch.reserve(a.rows * a.columns));
}

template <class T> void matvec_by_rows(T* out, const Matrix<T>& a, const T* x, long x_stride, bool add) {
    Scratch<T> scratch;
    dispatch<Dots>(out, a, with_contiguous_rows(Matrix<T>{x, 1, a.columns, 0, x_stride}, scratch).data, add);
}

template <class T> void matvec_by_columns(T* out, const Matrix<T>& a, const T* x, long x_stride, bool add) {
    // A strip takes a short piece of every column. Few columns at a time keep those streams within the reach of the
    // prefetcher and the TLB.
    long band = a.rows * sizeof(T) > 1536 ? 64 : a.columns;
    for (long first = 0; first < a.columns; first += band) {
        long count = std::min(band, a.columns - first);
        Matrix<T> factors{x + first * x_stride, 1, count, 0, x_stride};
        Matrix<T> columns{a.data + first * a.column_stride, count, a.rows, a.column_stride, 1};
        dispatch<Tiles<1>>(out, factors, columns, add || first > 0);
    }
}

template <class T> void matvec_strided(T* out, const Matrix<T>& a, const T* x, long x_stride, bool add) {
    if (!add) std::fill_n(out, a.rows, T(0));
    // Bands of rows give independent sums, and reuse cache lines whichever stride is the shorter.
    constexpr long band = 8;
    for (long first = 0; first < a.rows; first += band) {
        long count = std::min(band, a.rows - first);
        const T* rows = a.data + first * a.row_stride;
        T sums[band] = {};
        for (long j = 0; j < a.columns; ++j) {
            for (long i = 0; i < count; ++i) sums[i] += rows[i * a.row_stride + j * a.column_stride] * x[j * x_stride];
        }
        for (long i = 0; i < count; ++i) out[first + i] += sums[i];
    }
}

// Up to these sizes the tiles beat BLAS, which packs both operands first. A product that shallow is bound by its
// passes over `out`, of which the tiles make one.
constexpr double small_product = 64 * 64 * 64;
constexpr long shallow_product = 4;

template <class T> bool suits_blas(Matrix<T> a, Matrix<T> b) {
    return a.columns > shallow_product && double(a.rows) * double(a.columns) * double(b.columns) > small_product &&
           fits_blas(a) && fits_blas(b);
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

template <class T> void gemm(T* out, Matrix<T> a, Matrix<T> b, bool add) {
    if (a.rows == 0 || a.columns == 0 || b.columns == 0) {
        if (!add) std::fill_n(out, a.rows * b.columns, T(0));
    } else if (b.columns == 1) {
        matvec(out, a, b.data, b.row_stride, add);
    } else if (a.rows == 1) {
        matvec(out, transposed(b), a.data, a.column_stride, add);
    } else if (suits_blas(a, b)) {
        blas_gemm(out, a, b, add);
    } else {
        Scratch<T> scratch;
        dispatch<Tiles<4>>(out, a, with_contiguous_rows(b, scratch), add);
    }
}

template void matvec(float*, Matrix<float>, const float*, long, bool);
template void matvec(double*, Matrix<double>, const double*, long, bool);
template void gemm(float*, Matrix<float>, Matrix<float>, bool);
template void gemm(double*, Matrix<double>, Matrix<double>, bool);

}  // namespace lantern
