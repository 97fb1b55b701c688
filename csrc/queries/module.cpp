#include "columns.h"

PYBIND11_MODULE(_kernels, module) {
    lantern::queries::define_sieves(module);
    lantern::queries::define_indexes(module);
    lantern::queries::define_texts(module);
}
