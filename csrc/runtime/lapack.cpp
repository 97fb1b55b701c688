// Takes the matrices of a stack to their routine. The library has no threads of its own, so it is these that are shared.
#include "lapack.h"

#include <cstring>
#include <exception>
#include <mutex>

#include "lapack_spectra.h"
#include "lapack_systems.h"
#include "threads.h"
#include "watch.h"

namespace lantern {
namespace lapack {
namespace {

constexpr double least_shared_work = 1 << 17, work_of_a_call = 1 << 9;  // in multiplications

template <class T> int solve(lt::Kernel kernel, Problem<T>& problem) {
    switch (kernel) {
        case lt::Kernel::gesv: return gesv(problem);
        case lt::Kernel::getrf: return getrf(problem);
        case lt::Kernel::getrs: return getrs(problem);
        case lt::Kernel::trtrs: return trtrs(problem);
        case lt::Kernel::potrf: return potrf(problem);
        case lt::Kernel::geqrf: return geqrf(problem);
        case lt::Kernel::gesdd: return gesdd(problem);
        case lt::Kernel::gelsd: return gelsd(problem);
        case lt::Kernel::gees: return gees(problem);
        case lt::Kernel::geev: return geev(problem);
        default: return symmetric_eigenpairs(problem, kernel);
    }
}

template <class T> void solve_stack(lt::Kernel kernel, const Operands& operands) {
    const Settings& settings = operands.settings;
    const bool has_info = kernel != lt::Kernel::getrs && kernel != lt::Kernel::trtrs;
    const auto solve_some = [&](long first, long count) {
        for (long index = first; index < first + count && (index == first || !is_interrupted()); ++index) {
            Problem<T> problem(operands, index);
            const int info = solve(kernel, problem);
            if (has_info) static_cast<Real<T>*>(operands.out.data)[operands.out.shape[0] - settings.count + index] = Real<T>(info);
        }
    };
    require_32_bits(double(std::max({settings.rows, settings.columns, settings.sides})));
    const double each = double(settings.rows) * settings.columns * (std::min(settings.rows, settings.columns) + settings.sides);
    if (settings.count < 2 || (each + work_of_a_call) * settings.count < least_shared_work) return solve_some(0, settings.count);
    std::mutex mutex;
    std::exception_ptr thrown;
    share_range(settings.count, 1, [&](long first, long count) {
        try {
            solve_some(first, count);
        } catch (const std::exception&) {
            const std::lock_guard lock(mutex);
            thrown = std::current_exception();
        }
    });
    if (thrown) std::rethrow_exception(thrown);
}

template <class T> void solve_in(lt::Kernel kernel, const Operands& operands) {
    (operands.settings.is_complex ? solve_stack<std::complex<T>> : solve_stack<T>)(kernel, operands);
}

}  // namespace
}  // namespace lapack

void run_lapack_kernel(lt::Kernel kernel, bool is_double, const lt::Word* words) {
    lapack::Operands operands;
    std::memcpy(&operands, words, sizeof operands);
    (is_double ? lapack::solve_in<double> : lapack::solve_in<float>)(kernel, operands);
}

}  // namespace lantern
