// The families of tuned kernels. An exported program holds only those that it uses.
#pragma once

#include <lantern/abi.h>

#include <cstring>

namespace lantern {

enum class Family { network, fourier, lapack, search, sparse };

constexpr Family family_of(lt::Kernel kernel) {
    if (kernel >= lt::Kernel::is_ordered) return Family::sparse;
    if (kernel >= lt::Kernel::sort_float32) return Family::search;
    return kernel < lt::Kernel::fourier ? Family::network : kernel < lt::Kernel::gesv ? Family::fourier : Family::lapack;
}

template <class Operands> void run_on(const lt::Word* words) {
    Operands operands;
    std::memcpy(&operands, words, sizeof operands);
    run(operands);
}

void run_network_kernel(lt::Kernel kernel, bool is_double, const lt::Word* operands);
void run_fourier_kernel(lt::Kernel kernel, bool is_double, const lt::Word* operands);
void run_lapack_kernel(lt::Kernel kernel, bool is_double, const lt::Word* operands);
void run_search_kernel(lt::Kernel kernel, bool is_double, const lt::Word* operands);
void run_sparse_kernel(lt::Kernel kernel, bool is_double, const lt::Word* operands);

inline void run_kernel(lt::Kernel kernel, bool is_double, const lt::Word* operands) {
    switch (family_of(kernel)) {
        case Family::network: return run_network_kernel(kernel, is_double, operands);
        case Family::fourier: return run_fourier_kernel(kernel, is_double, operands);
        case Family::lapack: return run_lapack_kernel(kernel, is_double, operands);
        case Family::search: return run_search_kernel(kernel, is_double, operands);
        case Family::sparse: return run_sparse_kernel(kernel, is_double, operands);
    }
}

}  // namespace lantern
