// The size of the processor's cache, from which kernels take the sizes of their blocks.
//
// It decides only how much is worked on at a time, and never the order of a sum.
#pragma once

#include <unistd.h>

#include <algorithm>

namespace lantern {

constexpr long least_block_bytes = 128 << 10, most_block_bytes = 512 << 10;

// A packed block takes half of a core's second-level cache. Not every C library or virtual machine knows its size.
inline long block_bytes() {
#ifdef _SC_LEVEL2_CACHE_SIZE
    static const long reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
    if (reported > 0) return std::clamp(reported / 2, least_block_bytes, most_block_bytes);
#endif
    return 256 << 10;
}

}  // namespace lantern
