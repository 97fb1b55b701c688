// Hashes and searches strings that lie end to end, as in Arrow.
#include <pybind11/stl.h>

#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "../runtime/vectors.h"
#include "columns.h"

namespace lantern::queries {
namespace {

Word mixed(Word hash, Word piece) {
    const __uint128_t product = __uint128_t(hash ^ piece) * 0x9E3779B97F4A7C15;
    return Word(product) ^ Word(product >> 64);
}

void hash_texts(Exactly<std::int64_t> out, const Exactly<std::int64_t>& offsets, const Exactly<std::uint8_t>& bytes) {
    std::int64_t* hashes = out.mutable_data();
    const std::int64_t* starts = offsets.data();
    const std::uint8_t* text = bytes.data();
    const long count = offsets.size() - 1;
    const py::gil_scoped_release released;
    for (long row = 0; row < count; ++row) {
        long at = starts[row];
        Word hash = mixed(starts[row + 1] - at, 1), piece = 0;
        for (; at + 8 <= starts[row + 1]; at += 8) {
            std::memcpy(&piece, text + at, 8);
            hash = mixed(hash, piece);
        }
        for (piece = 0; at < starts[row + 1]; ++at) piece = piece << 8 | text[at];
        hashes[row] = mixed(hash, piece);
    }
}

// Like `text.find(piece, at)`. It tests 32 places at once for the first and the last byte, which few places have.
std::size_t find_piece(std::string_view text, std::string_view piece, std::size_t at) {
    const char first = piece.front(), last = piece.back();
    const char* ends = text.data() + piece.size() - 1;
    const auto candidates = [&](std::size_t start) { return (load<16>(text.data() + start) == first) & (load<16>(ends + start) == last); };
    for (; at + piece.size() + 32 <= text.size(); at += 32) {
        Word halves[4];
        store(halves, candidates(at));
        store(halves + 2, candidates(at + 16));
        if (!(halves[0] | halves[1] | halves[2] | halves[3])) continue;
        for (int part = 0; part < 4; ++part)
            for (Word bits = halves[part] & 0x0101010101010101; bits; bits &= bits - 1) {
                const std::size_t place = at + 8 * part + __builtin_ctzl(bits) / 8;
                if (!std::memcmp(text.data() + place, piece.data(), piece.size())) return place;
            }
    }
    return text.find(piece, at);
}

// The text begins with the first piece, ends with the last, and has the others in order between them.
bool has_pieces(std::string_view text, const std::vector<std::string>& pieces) {
    const std::string_view head = pieces.front(), tail = pieces.back();
    if (text.size() < head.size() + tail.size() || text.substr(0, head.size()) != head) return false;
    if (text.substr(text.size() - tail.size()) != tail) return false;
    text = text.substr(head.size(), text.size() - head.size() - tail.size());
    for (std::size_t k = 1; k + 1 < pieces.size(); ++k) {
        const std::size_t place = text.find(pieces[k]);
        if (place == text.npos) return false;
        text.remove_prefix(place + pieces[k].size());
    }
    return true;
}

// LIKE, for a pattern that has been split at `%` into two pieces or more. Only the first and the last may be empty.
void match_pieces(Exactly<bool> out, const Exactly<std::int64_t>& offsets, const Exactly<std::uint8_t>& bytes,
                  const std::vector<std::string>& pieces) {
    bool* matches = out.mutable_data();
    const std::int64_t* starts = offsets.data();
    const long count = offsets.size() - 1;
    const std::string_view all(reinterpret_cast<const char*>(bytes.data()), starts[count]);
    const py::gil_scoped_release released;
    const auto test = [&](long row) { matches[row] = has_pieces(all.substr(starts[row], starts[row + 1] - starts[row]), pieces); };
    if (pieces.size() == 2) {
        for (long row = 0; row < count; ++row) test(row);
        return;
    }
    // One search through all the strings for the longest piece passes over most of them.
    const std::string_view longest = *std::max_element(pieces.begin() + 1, pieces.end() - 1, [](auto& a, auto& b) { return a.size() < b.size(); });
    std::fill_n(matches, count, false);
    for (long row = 0; row < count; test(row++)) {
        const std::size_t place = find_piece(all, longest, starts[row]);
        if (place == all.npos) return;
        while (std::size_t(starts[row + 1]) <= place) ++row;
    }
}

}  // namespace

void define_texts(py::module_& module) { module.def("hash_texts", &hash_texts).def("match_pieces", &match_pieces); }

}  // namespace lantern::queries
