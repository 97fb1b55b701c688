// Finds the kernel that sorts or searches, for the type of its elements.
#include "search_kernels.h"

#include "kernels.h"

namespace lantern {

void run_search_kernel(lt::Kernel kernel, bool, const lt::Word* words) {
    switch (kernel) {
        case lt::Kernel::sort_float32: return run_on<SortRows<float>>(words);
        case lt::Kernel::sort_float64: return run_on<SortRows<double>>(words);
        case lt::Kernel::sort_int32: return run_on<SortRows<int>>(words);
        case lt::Kernel::sort_int64: return run_on<SortRows<long>>(words);
        case lt::Kernel::place_extremes_float32: return run_on<PlaceExtremes<float>>(words);
        case lt::Kernel::place_extremes_float64: return run_on<PlaceExtremes<double>>(words);
        case lt::Kernel::place_extremes_int32: return run_on<PlaceExtremes<int>>(words);
        case lt::Kernel::place_extremes_int64: return run_on<PlaceExtremes<long>>(words);
        case lt::Kernel::count_marks: return run_on<CountMarks>(words);
        case lt::Kernel::list_marks: return run_on<ListMarks>(words);
        case lt::Kernel::scale_wide: return run_on<ScaleWide>(words);
        default: __builtin_unreachable();
    }
}

}  // namespace lantern
