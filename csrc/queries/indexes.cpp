// Chains the rows of a table by the slot of their key.
#include <pybind11/stl.h>

#include <array>
#include <vector>

#include "columns.h"

namespace lantern::queries {
namespace {

// Each chain is in the order of the rows, and ends with -1. Returns the number of chains, and whether all keys differ.
std::pair<long, bool> chain_rows(Exactly<Row> first_rows, Exactly<Row> next_rows, long count, const std::vector<py::array>& words,
                                 const std::vector<Word>& weights, std::array<Word, 3> numbers) {
    constexpr long block_rows = 256;
    const std::vector<Integers> keys(words.begin(), words.end());
    const Spread spread{numbers[0], numbers[1], numbers[2]};
    Row *heads = first_rows.mutable_data(), *links = next_rows.mutable_data();
    const py::gil_scoped_release released;
    const auto repeats = [&](long row) {
        for (long other = links[row]; other >= 0; other = links[other])
            if (std::all_of(keys.begin(), keys.end(), [&](const Integers& key) { return key[row] == key[other]; })) return true;
        return false;
    };
    std::fill_n(heads, spread.last + 1, -1);
    long chains = 0;
    bool is_unique = true;
    for (long end = count; end > 0; end -= block_rows) {
        const long start = std::max(end - block_rows, 0L), length = end - start;
        Word slots[block_rows] = {};
        for (std::size_t k = 0; k < keys.size(); ++k)
            keys[k].typed([&, weight = weights[k]](const auto* key) {
                for (long i = 0; i < length; ++i) slots[i] += Word(key[start + i]) * weight;
            });
        for (long i = 0; i < length; ++i) __builtin_prefetch(heads + (slots[i] = spread.slot(slots[i])), 1);
        for (long row = end; row-- > start;) {
            const Row next = links[row] = std::exchange(heads[slots[row - start]], row);
            chains += next < 0;
            if (is_unique && next >= 0) is_unique = !repeats(row);
        }
    }
    return {chains, is_unique};
}

}  // namespace

void define_indexes(py::module_& module) { module.def("chain_rows", &chain_rows); }

}  // namespace lantern::queries
