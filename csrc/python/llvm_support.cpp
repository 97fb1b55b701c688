// What code from the LLVM back end needs of the headers that it cannot include: layouts, constants and functions.
#include "llvm_support.h"

#include <lantern/program.h>
#include <pybind11/stl.h>

#include <cstddef>
#include <map>
#include <string>
#include <type_traits>

namespace lantern {
namespace {

namespace py = pybind11;
using namespace py::literals;
using Library = std::map<std::string, std::uintptr_t>;

template <class T> std::string symbol(const char* name) {
    const char kind = std::is_floating_point_v<T> ? 'f' : std::is_signed_v<T> ? 'i' : 'u';
    return std::string("lantern_") + name + '_' + kind + std::to_string(sizeof(T));
}

#define UNARY(name) library[symbol<T>(#name)] = reinterpret_cast<std::uintptr_t>(+[](T x) { return lt::name(x); })
#define BINARY(name, Wide) \
    library[symbol<T>(#name)] = reinterpret_cast<std::uintptr_t>(+[](Wide a, Wide b) { return Wide(lt::name(T(a), T(b))); })

template <class T> void add_floats(Library& library) {
    UNARY(cbrt), UNARY(exp), UNARY(exp2), UNARY(expm1), UNARY(log), UNARY(log2), UNARY(log10), UNARY(log1p);
    UNARY(sin), UNARY(cos), UNARY(tan), UNARY(arcsin), UNARY(arccos), UNARY(arctan);
    UNARY(sinh), UNARY(cosh), UNARY(tanh), UNARY(arcsinh), UNARY(arccosh), UNARY(arctanh);
    UNARY(erf), UNARY(erfc), UNARY(gamma), UNARY(lgamma);
    BINARY(nextafter, T), BINARY(arctan2, T), BINARY(hypot, T), BINARY(power, T), BINARY(polygamma, T);
    BINARY(fmod, T), BINARY(remainder, T), BINARY(floor_divide, T);
}

template <class T> void add_integers(Library& library) {
    BINARY(power, long), BINARY(fmod, long);
    if constexpr (std::is_same_v<T, long>) BINARY(power_overflows, long);
}

template <class... Integers> Library scalar_library() {
    Library library;
    add_floats<float>(library);
    add_floats<double>(library);
    (add_integers<Integers>(library), ...);
    library["lantern_rereads"] = reinterpret_cast<std::uintptr_t>(+[](char* target, char* source, long count, long step, long stride) {
        return long(lt::rereads<char>({nullptr, target, {count}, {step}}, {nullptr, source, {count}, {stride}}));
    });
    return library;
}

template <class T> py::tuple lane_format() {
    using F = lt::lanes::detail::Format<T>;
#define CONSTANT(name) py::arg(#name) = F::name
    const py::dict constants(CONSTANT(fraction_bits), CONSTANT(bias), CONSTANT(epsilon), CONSTANT(least_normal), CONSTANT(ln2_high),
                             CONSTANT(ln2_low), CONSTANT(exp_underflowed), CONSTANT(exp_overflowed), CONSTANT(exp_negligible));
    const auto listed = [](const auto& series) { return std::vector<double>(std::begin(series), std::end(series)); };
    return py::make_tuple(constants, listed(F::exp_series), listed(F::log_series));
}

}  // namespace

void define_llvm_support(py::module_& module) {
#define FIELD(name) py::arg(#name) = offsetof(lt::Context, name)
    module.attr("CONTEXT_OFFSETS") =
        py::dict(FIELD(stack_mark), FIELD(attention), FIELD(epoch), FIELD(pass_stack_mark), FIELD(attend), FIELD(allocate),
                 FIELD(destroy), FIELD(shadow), FIELD(fork), FIELD(snapshot), FIELD(finish), FIELD(fail), FIELD(send),
                 FIELD(parallel), FIELD(in_turns), FIELD(split), FIELD(multiply_floats), FIELD(multiply_doubles), FIELD(tuned_kernel),
                 FIELD(tape_top), FIELD(tape_end), FIELD(extend_tape), FIELD(rewind_tape), FIELD(lap));
    module.attr("BLOCK_OFFSETS") =
        py::dict("references"_a = offsetof(lt::Block, references), "row"_a = offsetof(lt::Block, row), "contents"_a = sizeof(lt::Block));
#define NUMBERED(name) py::arg(#name) = int(lt::Kernel::name)
    module.attr("KERNELS") = py::dict(NUMBERED(convolve), NUMBERED(convolve_to_input), NUMBERED(convolve_to_weight), NUMBERED(pool),
                                      NUMBERED(unpool), NUMBERED(moments), NUMBERED(normalize), NUMBERED(normalize_to_affine),
                                      NUMBERED(normalize_to_input), NUMBERED(attend), NUMBERED(attend_to_inputs),
                                      NUMBERED(fourier), NUMBERED(fourier_of_reals),
                                      NUMBERED(fourier_to_reals), NUMBERED(gesv), NUMBERED(getrf), NUMBERED(getrs), NUMBERED(trtrs),
                                      NUMBERED(potrf), NUMBERED(geqrf), NUMBERED(gesdd), NUMBERED(gelsd), NUMBERED(gees), NUMBERED(geev),
                                      NUMBERED(syev), NUMBERED(syevd), NUMBERED(syevr), NUMBERED(syevx), NUMBERED(sygv),
                                      NUMBERED(sygvd), NUMBERED(sygvx), NUMBERED(sort_float32), NUMBERED(sort_float64),
                                      NUMBERED(sort_int32), NUMBERED(sort_int64), NUMBERED(place_extremes_float32),
                                      NUMBERED(place_extremes_float64), NUMBERED(place_extremes_int32),
                                      NUMBERED(place_extremes_int64), NUMBERED(count_marks), NUMBERED(list_marks), NUMBERED(scale_wide),
                                      NUMBERED(is_ordered), NUMBERED(is_same_pattern), NUMBERED(row_pointers), NUMBERED(order_by_rows),
                                      NUMBERED(entry_rows), NUMBERED(kept_places), NUMBERED(kept_pointers), NUMBERED(union_pointers),
                                      NUMBERED(union_columns), NUMBERED(product_pointers), NUMBERED(product_columns), NUMBERED(pick),
                                      NUMBERED(put_back), NUMBERED(look_up), NUMBERED(sample), NUMBERED(densify),
                                      NUMBERED(product_values), NUMBERED(substitute), NUMBERED(sparse_product), NUMBERED(sampled_product));
    module.attr("SCALAR_LIBRARY") = scalar_library<lt::i8, lt::i16, lt::i32, long, lt::u8, lt::u16, lt::u32, lt::u64>();
    module.def("lane_format", [](bool is_double) { return is_double ? lane_format<double>() : lane_format<float>(); });
}

}  // namespace lantern
