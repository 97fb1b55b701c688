#include "shared_products.h"

#include <algorithm>

#include "chain_rule.h"
#include "packing.h"
#include "threads.h"
#include "tile.h"

namespace lantern {
namespace {

// A panel is a few rows of the matrix, transposed, so that each of its lanes makes one element of a result.
constexpr int panel_vectors = 3;
constexpr long deepest_run = 256;  // of terms: its part of a panel stays in the nearest cache, and a float does not drift
constexpr long threaded_bytes = 128 << 10;

template <class T> long panel_width() { return panel_vectors * vector_bytes / long(sizeof(T)); }

struct Pack {
    template <int lanes, int, class T> KERNEL static void run(T* panels, Matrix<T> matrix) {
        constexpr long width = panel_vectors * lanes;
        for (long first = 0; first < matrix.rows; first += width, panels += width * matrix.columns) {
            const Matrix<T> part = transposed(rows_of(matrix, first, std::min(width, matrix.rows - first)));
            if (part.columns < width) std::fill_n(panels, width * part.rows, T(0));
            if (part.columns < width || part.column_stride != 1) {
                copy_rows(part, panels, width);
            } else {
                for (long k = 0; k < part.rows; ++k) copy_vectors<lanes, width>(part.data + k * part.row_stride, panels + k * width);
            }
        }
    }
};

// Multiplies each row of `vectors` by the panels, which make so many `columns` of `out`. Its rows are whole panels wide.
struct ByPanels {
    template <int lanes, int registers, class T>
    KERNEL static void run(T* out, long out_stride, Matrix<T> vectors, const T* panel, long columns) {
        constexpr long width = panel_vectors * lanes, most_rows = registers / 4;
        const long depth = even_share(vectors.columns, deepest_run), tiles = divide_up(vectors.rows, most_rows);
        for (long first = 0; first < columns; first += width) {
            for (long k = 0; k < vectors.columns; k += depth) {
                const Matrix<T> factors = columns_of(vectors, k, std::min(depth, vectors.columns - k));
                Coming next{panel + width * factors.columns, width * long(sizeof(T)) / tiles};
                for (long tile = 0; tile < tiles; ++tile) {
                    const long row = vectors.rows * tile / tiles, count = vectors.rows * (tile + 1) / tiles - row;
                    multiply<lanes, most_rows, panel_vectors>(out + row * out_stride + first, out_stride, rows_of(factors, row, count),
                                                              panel, columns - first, k > 0, next);
                }
                panel += width * factors.columns;
            }
        }
    }

    template <int lanes, int rows, int vectors, class T>
    KERNEL static void multiply(T* out, long out_stride, Matrix<T> a, const T* panel, long columns, bool add, Coming& next) {
        if constexpr (rows > 1) {
            if (a.rows < rows) return multiply<lanes, rows - 1, vectors>(out, out_stride, a, panel, columns, add, next);
        }
        if constexpr (vectors > 1) {
            if (columns <= lanes) return multiply<lanes, rows, 1>(out, out_stride, a, panel, columns, add, next);
        }
        Vector<T, lanes> sums[rows][vectors] = {};
        Coming ahead = next;
        _Pragma("GCC unroll 2") for (long k = 0; k < a.columns; ++k, panel += panel_vectors * lanes) {
            ahead.fetch();
            Vector<T, lanes> right[vectors];
            UNROLLED for (int v = 0; v < vectors; ++v) right[v] = load<lanes>(panel + v * lanes);
            UNROLLED for (int i = 0; i < rows; ++i) {
                const Vector<T, lanes> factors = a.data[i * a.row_stride + k] - Vector<T, lanes>{};
                UNROLLED for (int v = 0; v < vectors; ++v) add_product(sums[i][v], factors, right[v]);
            }
        }
        next = ahead;
        UNROLLED for (int i = 0; i < rows; ++i) {
            UNROLLED for (int v = 0; v < vectors; ++v) {
                T* const target = out + i * out_stride + v * lanes;
                store(target, add ? load<lanes>(target) + sums[i][v] : sums[i][v]);
            }
        }
    }
};

// Each thread gets the same panels every time, which then stay in its cache.
template <class T, class Work> void share_panels(const Matrix<T>& matrix, const Work& work) {
    const bool is_large = matrix.rows * matrix.columns * long(sizeof(T)) >= threaded_bytes;
    share_range(matrix.rows, is_large ? panel_width<T>() : matrix.rows, work);
}

template <class T> void multiply_all(const std::vector<const AnyVectorProduct*>& products, const T* panels) {
    const auto nth = [&](long n) -> auto& { return std::get<VectorProduct<T>>(*products[n]); };
    const Matrix<T> matrix = nth(0).matrix;
    const long count = products.size(), depth = matrix.columns, width = divide_up(matrix.rows, panel_width<T>()) * panel_width<T>();
    Scratch<T> scratch;
    T *const results = scratch.reserve(count * (width + depth)), *const vectors = results + count * width;
    for (long n = 0; n < count; ++n) {
        const Matrix<T> x = nth(n).vector;
        if (x.row_stride == 1) std::copy_n(x.data, depth, vectors + n * depth);
        else copy_elements(x, vectors + n * depth, 1);
    }
    share_panels(matrix, [=](long first, long columns) {
        dispatch<ByPanels>(results + first, width, Matrix<T>{vectors, count, depth, depth, 1}, panels + first * depth, columns);
    });
    for (long n = 0; n < count; ++n) {
        const auto& [out, _, vector, chained] = nth(n);
        std::copy_n(results + n * width, matrix.rows, out);
        if (chained && !is_finite(Matrix<T>{out, 1, matrix.rows, matrix.rows, 1})) chain_gemm(out, matrix, vector, false);
    }
}

}  // namespace

bool have_one_matrix(const AnyVectorProduct& a, const AnyVectorProduct& b) {
    const auto are_alike = [](const auto& first, const auto& second) {
        const auto& x = first.matrix;
        const auto& y = second.matrix;
        return static_cast<const void*>(x.data) == y.data && x.rows == y.rows && x.columns == y.columns &&
               x.row_stride == y.row_stride && x.column_stride == y.column_stride;
    };
    return a.index() == b.index() && std::visit(are_alike, a, b);
}

SharedProducts::~SharedProducts() {
    for (const Packed& each : packed_) pool_.release(each.panels);
}

template <class T> const T* SharedProducts::panels_for(const AnyVectorProduct& product) {
    for (const Packed& each : packed_) {
        if (have_one_matrix(each.example, product)) return reinterpret_cast<const T*>(each.panels->base);
    }
    const Matrix<T> matrix = std::get<VectorProduct<T>>(product).matrix;
    const long bytes = divide_up(matrix.rows, panel_width<T>()) * panel_width<T>() * matrix.columns * sizeof(T);
    packed_.push_back({product, pool_.allocate(bytes, false)});
    T* const panels = reinterpret_cast<T*>(packed_.back().panels->base);
    share_panels(matrix, [=](long first, long rows) { dispatch<Pack>(panels + first * matrix.columns, rows_of(matrix, first, rows)); });
    return panels;
}

void SharedProducts::multiply(const std::vector<const AnyVectorProduct*>& products) {
    if (std::holds_alternative<VectorProduct<float>>(*products[0])) multiply_all(products, panels_for<float>(*products[0]));
    else multiply_all(products, panels_for<double>(*products[0]));
}

}  // namespace lantern
