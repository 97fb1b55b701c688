// C entry points to the matrix products, for test_kernels.py.
// The source is included rather than linked, to reach the variable that selects the instruction set.
#include <exception>
#include <string>

#include "products.cpp"

using lantern::Matrix;

namespace {

// The message of the exception that `action` throws, or null.
template <class Action> const char* failure_of(Action action) {
    static std::string message;
    try {
        action();
        return nullptr;
    } catch (const std::exception& error) {
        message = error.what();
        return message.c_str();
    }
}

}  // namespace

#define PRODUCTS(dtype, T)                                                                                \
    extern "C" const char* matvec_##dtype(T* out, const Matrix<T>* a, const Matrix<T>* x, bool add) {     \
        return failure_of([&] { lantern::matvec(out, *a, x->data, x->row_stride, add); });                \
    }                                                                                                     \
    extern "C" const char* gemm_##dtype(T* out, const Matrix<T>* a, const Matrix<T>* b, bool add) {       \
        return failure_of([&] { lantern::gemm(out, *a, *b, add); });                                      \
    }

PRODUCTS(float32, float)
PRODUCTS(float64, double)

extern "C" void configure_blas(const char* path) { lantern::configure_blas(path); }
extern "C" void set_thread_count(int threads) { lantern::set_thread_count(threads); }

// False if this processor has no vectors that wide.
extern "C" bool use_vector_bytes(int bytes) {
    if (bytes > lantern::widest_vector_bytes()) return false;
    lantern::vector_bytes = bytes;
    return true;
}
