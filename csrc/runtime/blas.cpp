#include "blas.h"

#include <dlfcn.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "packing.h"
#include "threads.h"
#include "watch.h"

namespace lantern {
namespace {

// CBLAS's enumerators.
constexpr int row_major = 101, no_transpose = 111, transpose = 112;

template <class T>
using Gemm = void (*)(int order, int transpose_a, int transpose_b, int m, int n, int k, T alpha, const T* a, int lda,
                      const T* b, int ldb, T beta, T* c, int ldc);

struct Routines {
    Gemm<float> sgemm;
    Gemm<double> dgemm;
};

template <class Function> Function find_routine(void* handle, const char* name) {
    void* address = dlsym(handle, name);
    if (!address) throw std::runtime_error(std::string("the BLAS library does not define ") + name);
    return reinterpret_cast<Function>(address);
}

class Library {
public:
    void configure(const char* path) {
        std::lock_guard lock(mutex_);
        path_ = path ? path : "";
    }

    bool is_configured() {
        std::lock_guard lock(mutex_);
        return loaded_ || !path_.empty();
    }

    // A failure is not remembered, so a later call can succeed with another path.
    Routines routines() {
        std::lock_guard lock(mutex_);
        if (!loaded_) load();
        return routines_;
    }

    void* handle() {
        std::lock_guard lock(mutex_);
        if (!loaded_) load();
        return handle_;
    }

private:
    void load() {
        // Never closed: the library's worker threads run until the process ends.
        void* handle = dlopen(path_.c_str(), RTLD_NOW | RTLD_LOCAL);
        if (!handle) throw std::runtime_error(std::string("cannot load the BLAS library: ") + dlerror());
        routines_ = {find_routine<Gemm<float>>(handle, "scipy_cblas_sgemm"),
                     find_routine<Gemm<double>>(handle, "scipy_cblas_dgemm")};
        find_routine<void (*)(int)>(handle, "scipy_openblas_set_num_threads")(1);
        find_routine<void (*)(int)>(handle, "scipy_LAPACKE_set_nancheck")(0);  // NumPy lets LAPACK see a NaN
        handle_ = handle;
        loaded_ = true;
    }

    std::mutex mutex_;
    std::string path_;
    bool loaded_ = false;
    void* handle_ = nullptr;
    Routines routines_{};
};

Library& library() {
    static Library instance;
    return instance;
}

// The distance between rows if BLAS can read `a` as it lies, otherwise 0. An axis of length 1 may have any stride.
template <class T> int leading_dimension(Matrix<T> a) {
    if (a.columns > 1 && a.column_stride != 1) return 0;
    if (a.rows == 1) return int(a.columns);
    return a.row_stride >= a.columns && a.row_stride <= INT_MAX ? int(a.row_stride) : 0;
}

// A matrix as BLAS wants it described, copied only if its strides cannot be expressed.
template <class T> struct Operand {
    const T* data;
    int leading;
    int orientation = no_transpose;
    std::unique_ptr<T[]> copy;

    explicit Operand(Matrix<T> a) : data(a.data), leading(leading_dimension(a)) {
        if (leading != 0) return;
        leading = leading_dimension(transposed(a));
        if (leading != 0) {
            orientation = transpose;
            return;
        }
        copy.reset(new T[a.rows * a.columns]);
        data = pack(a, copy.get()).data;
        leading = int(a.columns);
    }

    const T* at(long row, long column) const {
        return data + (orientation == transpose ? column * leading + row : row * leading + column);
    }
};

}  // namespace

void configure_blas(const char* library_path) { library().configure(library_path); }

bool has_blas() { return library().is_configured(); }

void* blas_symbol(const char* name) { return find_routine<void*>(library().handle(), name); }

template <class T> void blas_gemm(T* out, Matrix<T> a, Matrix<T> b, bool add, long side) {
    Gemm<T> routine;
    if constexpr (std::is_same_v<T, float>) routine = library().routines().sgemm;
    else routine = library().routines().dgemm;
    Operand<T> left(a), right(b);
    const long down = a.rows / side, across = b.columns / side;
    std::atomic<long> next = 0;
    const auto work = [&](int) {
        for (long square; (square = next++) < down * across && !is_interrupted();) {
            const long row = square / across, column = square % across;
            const long i = a.rows * row / down, j = b.columns * column / across;
            const long height = a.rows * (row + 1) / down - i, width = b.columns * (column + 1) / across - j;
            routine(row_major, left.orientation, right.orientation, int(height), int(width), int(a.columns), T(1),
                    left.at(i, 0), left.leading, right.at(0, j), right.leading, T(add), out + i * b.columns + j,
                    int(b.columns));
        }
    };
    run_job(int(std::min<long>(down * across, thread_count())), job_of(work));
}

template void blas_gemm(float*, Matrix<float>, Matrix<float>, bool, long);
template void blas_gemm(double*, Matrix<double>, Matrix<double>, bool, long);

}  // namespace lantern
