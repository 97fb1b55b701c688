// Discrete Fourier transforms along one axis, for float and double, by pocketfft.
#pragma once

#include <lantern/abi.h>

namespace lantern {

inline bool is_fourier(lt::Kernel kernel) {
    return kernel == lt::Kernel::fourier || kernel == lt::Kernel::fourier_of_reals || kernel == lt::Kernel::fourier_to_reals;
}

void run_fourier_kernel(lt::Kernel kernel, bool is_double, const lt::Word* operands);

}  // namespace lantern
