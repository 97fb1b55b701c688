// Counts and lists the true elements of a mask. As in NumPy, any byte but zero is true.
#include "search_kernels.h"

namespace lantern {
namespace {

using Byte = std::uint8_t;

struct Count {
    template <int bytes, int> KERNEL static void run(const Byte* marks, long* out, long size, long sought, long enough) {
        constexpr int lanes = std::min(bytes, 32);  // bytes in wider vectors need more than AVX-512's foundation
        constexpr long most_vectors = 255;          // that a byte can count
        long seen = 0, zeros = 0;
        const auto found = [&] { return sought ? seen - zeros : zeros; };
        while (size - seen >= lanes && found() < enough) {
            const long end = seen + std::min((size - seen) / lanes, most_vectors) * lanes;
            Vector<Byte, lanes> counts{};
            _Pragma("GCC unroll 4") for (; seen < end; seen += lanes) counts -= Vector<Byte, lanes>(load<lanes>(marks + seen) == 0);
            for (int lane = 0; lane < lanes; ++lane) zeros += counts[lane];
        }
        for (; seen < size && found() < enough; ++seen) zeros += marks[seen] == 0;
        *out = found();
    }
};

constexpr int group = 8;

// For each pattern of a group of marks, the places of those that are true.
struct Places {
    long of[1 << group][group] = {};
    Byte count[1 << group] = {};

    constexpr Places() {
        for (int pattern = 0; pattern < 1 << group; ++pattern) {
            for (int place = 0; place < group; ++place) {
                if (pattern >> place & 1) of[pattern][count[pattern]++] = place;
            }
        }
    }
};
constexpr Places places;

KERNEL unsigned pattern_of(const Byte* marks) {
    static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
    constexpr std::uint64_t low_bits = 0x7f7f7f7f7f7f7f7f, gatherer = 0x0002040810204081;
    std::uint64_t word;
    std::memcpy(&word, marks, sizeof word);
    // The sum carries into the top bit of each byte that is not zero, and the product lines those bits up.
    return ((((word & low_bits) + low_bits) | word) & ~low_bits) * gatherer >> 56;
}

KERNEL bool is_blank(const Byte* marks, int size) {
    std::uint64_t any = 0, word;
    UNROLLED for (int at = 0; at < size; at += sizeof word) {
        std::memcpy(&word, marks + at, sizeof word);
        any |= word;
    }
    return any == 0;
}

struct List {
    // More places are written than are kept, and later ones overwrite them. So no mark has to be predicted.
    template <int lanes, int> KERNEL static void run(long* out, long total, const Byte* marks, long height, long width) {
        constexpr int run_length = 8 * group;
        const long* const end = out + total;
        for (long row = 0; row < height && out < end; ++row, marks += width) {
            long column = 0;
            while (column + group <= width && out < end) {
                const long stop = std::min(column + run_length, width - group + 1);
                if (column + run_length <= width && is_blank(marks + column, run_length)) {
                    column += run_length;
                } else if (end - out >= run_length) {
                    for (; column < stop; column += group) {
                        const unsigned pattern = pattern_of(marks + column);
                        UNROLLED for (int at = 0; at < group; at += lanes) store(out + at, load<lanes>(places.of[pattern] + at) + column);
                        out += places.count[pattern];
                    }
                } else {
                    out = list_singly(out, end, marks, column, stop);
                    column = stop;
                }
            }
            out = list_singly(out, end, marks, column, width);
        }
    }

    KERNEL static long* list_singly(long* out, const long* end, const Byte* marks, long column, long stop) {
        for (; column < stop && out < end; ++column) {
            *out = column;
            out += marks[column] != 0;
        }
        return out;
    }
};

}  // namespace

void run(const CountMarks& given) {
    const Byte* marks = given.marks.data;
    dispatch<Count>(marks, given.out.data, given.marks.shape[0], given.sought, given.enough);
}

void run(const ListMarks& given) {
    dispatch<List>(given.out.data, given.out.shape[0], given.marks.data, given.marks.shape[0], given.marks.shape[1]);
}

}  // namespace lantern
