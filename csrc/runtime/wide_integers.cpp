// The one operation on decimals of up to 38 digits that needs more than 128 bits on the way.
#include "search_kernels.h"

namespace lantern {
namespace {

using Half = unsigned long;
using Wide = __uint128_t;

Wide joined(long high, long low) { return Wide(high) << 64 | Half(low); }
Wide size_of(long high, long low) { return high < 0 ? -joined(high, low) : joined(high, low); }

// Divides `rest * 2^64 + digit`, where `rest` is below the divisor, and leaves the remainder in `rest`.
Half divide_step(Wide& rest, Half digit, Wide divisor) {
    if (!(rest >> 64)) {
        const Wide whole = rest << 64 | digit, quotient = whole / divisor;
        rest = whole - quotient * divisor;
        return quotient;
    }
    // Knuth's algorithm D. With a divisor of two digits, the test of the estimate is exact.
    const int shift = __builtin_clzl(divisor >> 64);
    const Wide scaled = divisor << shift, top = rest << shift | (Wide(digit) << shift >> 64);
    const Half upper = scaled >> 64, lower = scaled, last = digit << shift;
    Wide quotient = std::min<Wide>(top / upper, Half(-1));
    for (Wide left = top - quotient * upper; !(left >> 64) && quotient * lower > (left << 64 | last); left += upper) --quotient;
    rest = (rest << 64 | digit) - quotient * divisor;
    return quotient;
}

}  // namespace

void run(const ScaleWide& given) {
    const Wide a = size_of(given.a_high, given.a_low), b = size_of(given.b_high, given.b_low), c = size_of(given.c_high, given.c_low);
    const Wide lowest = Wide(Half(a)) * Half(b), one = (a >> 64) * Half(b) + (lowest >> 64), other = Half(a) * (b >> 64) + Half(one);
    Wide rest = (a >> 64) * (b >> 64) + (one >> 64) + (other >> 64), quotient = 0;
    bool overflows = rest >= c;
    if (!overflows) {
        quotient = Wide(divide_step(rest, other, c)) << 64;
        quotient |= divide_step(rest, lowest, c);
        overflows = quotient >> 127;
        quotient += given.rounds && rest >= c - rest;
        overflows |= quotient >> 127;
    }
    if ((given.a_high ^ given.b_high ^ given.c_high) < 0) quotient = -quotient;
    long* out = given.out.data;
    out[0] = quotient >> 64, out[1] = quotient, out[2] = overflows;
}

}  // namespace lantern
