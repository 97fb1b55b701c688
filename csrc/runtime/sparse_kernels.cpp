// Finds the kernel on sparse matrices.
#include "sparse_kernels.h"

#include "kernels.h"

namespace lantern {

void run_sparse_kernel(lt::Kernel kernel, bool, const lt::Word* words) {
    using namespace sparse;
    switch (kernel) {
        case lt::Kernel::is_ordered: return run_on<IsOrdered>(words);
        case lt::Kernel::is_same_pattern: return run_on<IsSamePattern>(words);
        case lt::Kernel::row_pointers: return run_on<RowPointers>(words);
        case lt::Kernel::order_by_rows: return run_on<OrderByRows>(words);
        case lt::Kernel::entry_rows: return run_on<EntryRows>(words);
        case lt::Kernel::kept_places: return run_on<KeptPlaces>(words);
        case lt::Kernel::kept_pointers: return run_on<KeptPointers>(words);
        case lt::Kernel::union_pointers: return run_on<CombinedPointers<false>>(words);
        case lt::Kernel::union_columns: return run_on<CombinedColumns<false>>(words);
        case lt::Kernel::product_pointers: return run_on<CombinedPointers<true>>(words);
        case lt::Kernel::product_columns: return run_on<CombinedColumns<true>>(words);
        case lt::Kernel::pick: return run_on<Pick<false>>(words);
        case lt::Kernel::put_back: return run_on<Pick<true>>(words);
        case lt::Kernel::look_up: return run_on<LookUp>(words);
        case lt::Kernel::sample: return run_on<Sample>(words);
        case lt::Kernel::densify: return run_on<Densify>(words);
        case lt::Kernel::product_values: return run_on<ProductValues>(words);
        case lt::Kernel::substitute: return run_on<Substitute>(words);
        case lt::Kernel::sparse_product: return run_on<SparseProduct>(words);
        case lt::Kernel::sampled_product: return run_on<SampledProduct>(words);
        default: __builtin_unreachable();
    }
}

}  // namespace lantern
