#include "network_kernels.h"

#include "kernels.h"

namespace lantern {
namespace {

template <class T> void choose(lt::Kernel kernel, const lt::Word* words) {
    switch (kernel) {
        case lt::Kernel::convolve: return run_on<Convolve<T>>(words);
        case lt::Kernel::convolve_to_input: return run_on<ConvolveToInput<T>>(words);
        case lt::Kernel::convolve_to_weight: return run_on<ConvolveToWeight<T>>(words);
        case lt::Kernel::pool: return run_on<PoolWindows<T>>(words);
        case lt::Kernel::unpool: return run_on<Unpool<T>>(words);
        case lt::Kernel::moments: return run_on<Moments<T>>(words);
        case lt::Kernel::normalize: return run_on<Normalize<T>>(words);
        case lt::Kernel::normalize_to_affine: return run_on<NormalizeToAffine<T>>(words);
        case lt::Kernel::normalize_to_input: return run_on<NormalizeToInput<T>>(words);
        case lt::Kernel::attend: return run_on<Attend<T>>(words);
        case lt::Kernel::attend_to_inputs: return run_on<AttendToInputs<T>>(words);
        default: return;
    }
}

}  // namespace

void run_network_kernel(lt::Kernel kernel, bool is_double, const lt::Word* operands) {
    (is_double ? choose<double> : choose<float>)(kernel, operands);
}

}  // namespace lantern
