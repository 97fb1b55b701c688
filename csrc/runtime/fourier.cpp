// Discrete Fourier transforms along one axis, for float and double, by pocketfft.
#include <lantern/memory.h>

#include <atomic>
#include <cstring>

#include "kernels.h"
#include "threads.h"
#include "watch.h"

#define POCKETFFT_NO_MULTITHREADING  // the runtime's own threads share out the signals
#define POCKETFFT_CACHE_SIZE 16
#include "../vendor/pocketfft/pocketfft_hdronly.h"

namespace lantern {
namespace {

constexpr long least_shared_numbers = 1 << 15, numbers_between_looks = 1 << 20;
// A multiple of any width of vector, so that a signal takes the same path whatever the number of threads.
constexpr long grain = 16;

// The axes of an array are: signals, the transformed one, interleaved signals, and the parts of a number (1 or 2).
template <class T> struct Transform {
    lt::Array<T, 4> out, x;
    long is_inverse;
    double scale;
};

template <class T> pocketfft::stride_t byte_strides(const lt::Array<T, 4>& x) {
    constexpr long size = sizeof(T);
    return {x.strides[0] * size, x.strides[1] * size, x.strides[2] * size};
}

// Of some positions along `axis`, which is 0 or 2.
template <class T> void transform_part(lt::Kernel kernel, const Transform<T>& given, int axis, long first, long count) {
    const auto &x = given.x, &out = given.out;
    const long length = (kernel == lt::Kernel::fourier_to_reals ? out : x).shape[1];
    pocketfft::shape_t shape{std::size_t(x.shape[0]), std::size_t(length), std::size_t(x.shape[2])};
    shape[axis] = count;
    const T* from = x.data + first * x.strides[axis];
    T* to = out.data + first * out.strides[axis];
    const auto* from_complex = reinterpret_cast<const std::complex<T>*>(from);
    auto* to_complex = reinterpret_cast<std::complex<T>*>(to);
    const auto steps = byte_strides(x), out_steps = byte_strides(out);
    const T scale = T(given.scale);
    if (kernel == lt::Kernel::fourier) {
        pocketfft::c2c(shape, steps, out_steps, {1}, !given.is_inverse, from_complex, to_complex, scale);
    } else if (kernel == lt::Kernel::fourier_of_reals) {
        pocketfft::r2c(shape, steps, out_steps, 1, pocketfft::FORWARD, from, to_complex, scale);
    } else {
        pocketfft::c2r(shape, steps, out_steps, 1, pocketfft::BACKWARD, from_complex, to, scale);
    }
}

template <class T> void transform(lt::Kernel kernel, const lt::Word* words) {
    Transform<T> given;
    std::memcpy(&given, words, sizeof given);
    const long* shape = given.out.shape;
    const int axis = shape[0] >= shape[2] ? 0 : 2;
    const long numbers = shape[0] * shape[1] * shape[2];
    if (numbers < least_shared_numbers) return transform_part(kernel, given, axis, 0, shape[axis]);
    const long batch = grain * (1 + numbers_between_looks / (grain * numbers / shape[axis]));
    std::atomic<bool> lacks_memory = false;
    share_range(shape[axis], grain, [&](long first, long count) {
        try {
            for (long done = 0; done < count && !is_interrupted(); done += batch) {
                transform_part(kernel, given, axis, first + done, std::min(batch, count - done));
            }
        } catch (const std::bad_alloc&) {
            lacks_memory = true;
        }
    });
    if (lacks_memory) throw std::bad_alloc();
}

}  // namespace

void run_fourier_kernel(lt::Kernel kernel, bool is_double, const lt::Word* operands) {
    (is_double ? transform<double> : transform<float>)(kernel, operands);
}

}  // namespace lantern
