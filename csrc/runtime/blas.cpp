#include "blas.h"

#include <dlfcn.h>

#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <type_traits>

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
    void (*set_threads)(int);
};

template <class Function> Function find_routine(void* handle, const char* name) {
    void* address = dlsym(handle, name);
    if (!address) throw std::runtime_error(std::string("the BLAS library does not define ") + name);
    return reinterpret_cast<Function>(address);
}

class Library {
public:
    void configure(const char* path, int threads) {
        std::lock_guard lock(mutex_);
        path_ = path ? path : "";
        threads_ = threads;
        if (loaded_) apply_threads();
    }

    // A failure is not remembered, so a later call can succeed with another path.
    Routines routines() {
        std::lock_guard lock(mutex_);
        if (!loaded_) load();
        return routines_;
    }

private:
    void load() {
        if (path_.empty()) throw std::runtime_error("a large matrix product needs BLAS, but no library is configured");
        // Never closed: the library's worker threads run until the process ends.
        void* handle = dlopen(path_.c_str(), RTLD_NOW | RTLD_LOCAL);
        if (!handle) throw std::runtime_error(std::string("cannot load the BLAS library: ") + dlerror());
        routines_ = {find_routine<Gemm<float>>(handle, "scipy_cblas_sgemm"),
                     find_routine<Gemm<double>>(handle, "scipy_cblas_dgemm"),
                     find_routine<void (*)(int)>(handle, "scipy_openblas_set_num_threads")};
        loaded_ = true;
        apply_threads();
    }

    void apply_threads() const {
        if (threads_ > 0) routines_.set_threads(threads_);
    }

    std::mutex mutex_;
    std::string path_;
    int threads_ = 0;
    bool loaded_ = false;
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
};

}  // namespace

void configure_blas(const char* library_path, int threads) { library().configure(library_path, threads); }

template <class T> void blas_gemm(T* out, Matrix<T> a, Matrix<T> b, bool add) {
    Gemm<T> routine;
    if constexpr (std::is_same_v<T, float>) routine = library().routines().sgemm;
    else routine = library().routines().dgemm;
    Operand<T> left(a), right(b);
    routine(row_major, left.orientation, right.orientation, int(a.rows), int(b.columns), int(a.columns), T(1),
            left.data, left.leading, right.data, right.leading, T(add), out, int(b.columns));
}

template void blas_gemm(float*, Matrix<float>, Matrix<float>, bool);
template void blas_gemm(double*, Matrix<double>, Matrix<double>, bool);

}  // namespace lantern
