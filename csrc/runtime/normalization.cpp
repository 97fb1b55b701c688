// Batch normalisation on the statistics of the batch, with the residual and rectifier that follow it.
//
// Where the rectifier follows directly, the adjoints compute its input again instead of loading its output.
#include <cmath>
#include <vector>

#include "large_blocks.h"
#include "network_kernels.h"
#include "threads.h"
#include "vectors.h"

namespace lantern {
namespace {

constexpr long shared_elements = 1 << 15;
// Narrow sums run over this many pixels, and are then added to wide ones.
constexpr long narrow_run = 64;
constexpr long most_sections = 32;

template <class T> long pixels_of(const Images<T>& x) { return x.shape[0] * x.shape[1] * x.shape[2]; }

// `work.at<lanes>(offset, channel)` handles neighbouring channels of one pixel.
struct EachElement {
    template <int lanes, int, class T, class Work> KERNEL static void run(T*, const Work& given, long first, long count, long channels) {
        const Work work = given;
        for (long start = first * channels; count-- > 0; start += channels) {
            long c = 0;
            for (; c + lanes <= channels; c += lanes) work.template at<lanes>(start + c, c);
            for (; c < channels; ++c) work.template at<1>(start + c, c);
        }
    }
};

template <class T, class Work> void map_elements(const Images<T>& out, const Work& work) {
    if (size_of(out) == 0) return;
    share_range(pixels_of(out), size_of(out) < shared_elements ? pixels_of(out) : 1, [&](long first, long count) {
        dispatch<EachElement>(out.data, work, first, count, out.shape[3]);
    });
}

// `terms.at<lanes>(offset, channel)` gives two terms. Their sums come back as two rows.
template <class T, class Terms> struct Summing {
    Terms terms;
    T *first, *second;

    template <int lanes> KERNEL void at(long offset, long c) const {
        const auto [a, b] = terms.template at<lanes>(offset, c);
        store(first + c, load<lanes>(first + c) + a);
        store(second + c, load<lanes>(second + c) + b);
    }
};

template <class T, class Terms> std::vector<double> sum_by_channel(const Images<T>& x, const Terms& terms) {
    const long pixels = pixels_of(x), channels = x.shape[3], pitch = divide_up(2 * channels + 32, 16) * 16;
    long sections = 1;
    while (sections < most_sections && size_of(x) >= sections * shared_elements && pixels >= sections * narrow_run) sections *= 2;
    std::vector<double> wide(sections * pitch);
    const Borrowed<T> narrow(sections * pitch);
    share_range(sections, 1, [&](long first, long count) {
        for (long section = first; section < first + count; ++section) {
            T* const sums = narrow.data() + section * pitch;
            const long stop = pixels * (section + 1) / sections;
            for (long pixel = pixels * section / sections; pixel < stop; pixel += narrow_run) {
                std::fill_n(sums, 2 * channels, T(0));
                dispatch<EachElement>(sums, Summing<T, Terms>{terms, sums, sums + channels}, pixel, std::min(narrow_run, stop - pixel), channels);
                for (long c = 0; c < 2 * channels; ++c) wide[section * pitch + c] += sums[c];
            }
        }
    });
    for (long section = 1; section < sections; ++section) {
        for (long c = 0; c < 2 * channels; ++c) wide[c] += wide[section * pitch + c];
    }
    return wide;
}

// About a value near the mean, one pass loses no digits to cancellation.
template <class T> struct Deviations {
    const T *x, *centre;

    template <int lanes> KERNEL auto at(long offset, long c) const {
        const Vector<T, lanes> deviation = load<lanes>(x + offset) - load<lanes>(centre + c);
        return Pair<T, lanes>{deviation, deviation * deviation};
    }
};

template <class T> struct Affine {
    const T *x, *mean, *scale, *bias;
    bool rectify;

    template <int lanes> KERNEL auto centred(long offset, long c) const { return load<lanes>(x + offset) - load<lanes>(mean + c); }
    template <int lanes> KERNEL auto value(long offset, long c) const {
        return centred<lanes>(offset, c) * load<lanes>(scale + c) + load<lanes>(bias + c);
    }
    template <int lanes> KERNEL Vector<T, lanes> passed_back(const T* adjoint, long offset, long c) const {
        const Vector<T, lanes> whole = load<lanes>(adjoint + offset);
        return rectify ? unless_negative(value<lanes>(offset, c), whole) : whole;
    }
};

template <class T> class Scales {
  public:
    template <class Operands> explicit Scales(const Operands& n) : channels(n.x.shape[3]), rows_(4 * channels) {
        for (long c = 0; c < channels; ++c) {
            inverse_deviation()[c] = T(1 / std::sqrt(n.moments.data[channels + c] + n.epsilon));
            row(1)[c] = inverse_deviation()[c] * n.weight.data[c];
        }
        affine = {n.x.data, n.moments.data, row(1), n.bias.data, bool(n.rectify)};
    }

    T* inverse_deviation() const { return row(0); }
    T* spare(int n) const { return row(2 + n); }

    const long channels;
    Affine<T> affine;

  private:
    T* row(int n) const { return rows_.data() + n * channels; }

    Borrowed<T> rows_;
};

template <class T> struct Normalized {
    T* out;
    Affine<T> affine;
    const T* residual;

    template <int lanes> KERNEL void at(long offset, long c) const {
        Vector<T, lanes> y = affine.template value<lanes>(offset, c);
        if (residual) y += load<lanes>(residual + offset);
        store(out + offset, affine.rectify ? rectified(y) : y);
    }
};

template <class T> struct AffineTerms {
    const T* adjoint;
    Affine<T> affine;

    template <int lanes> KERNEL auto at(long offset, long c) const {
        const Vector<T, lanes> passed = affine.template passed_back<lanes>(adjoint, offset, c);
        return Pair<T, lanes>{passed, passed * affine.template centred<lanes>(offset, c)};
    }
};

template <class T> struct InputAdjoint {
    T* out;
    const T *adjoint, *through_mean, *through_variance;
    Affine<T> affine;

    template <int lanes> KERNEL void at(long offset, long c) const {
        const auto direct = affine.template passed_back<lanes>(adjoint, offset, c) - load<lanes>(through_mean + c);
        const auto whole = direct - affine.template centred<lanes>(offset, c) * load<lanes>(through_variance + c);
        store(out + offset, whole * load<lanes>(affine.scale + c));
    }
};

}  // namespace

template <class T> void run(const Moments<T>& m) {
    const long channels = m.x.shape[3], pixels = pixels_of(m.x), samples = std::min(pixels, 8L);
    T* const centre = m.out.data;
    std::fill_n(centre, channels, T(0));
    for (long sample = 0; sample < samples; ++sample) {
        const T* const pixel = m.x.data + (pixels * sample + pixels * sample / samples) / samples * channels;
        for (long c = 0; c < channels; ++c) centre[c] += pixel[c] / T(samples);
    }
    const std::vector<double> sums = sum_by_channel(m.x, Deviations<T>{m.x.data, centre});
    for (long c = 0; c < channels; ++c) {
        const double excess = sums[c] / double(pixels);
        m.out.data[c] = T(centre[c] + excess);
        m.out.data[channels + c] = rectified(T(sums[channels + c] / double(pixels) - excess * excess));
    }
}

template <class T> void run(const Normalize<T>& n) {
    const Scales<T> scales(n);
    map_elements(n.out, Normalized<T>{n.out.data, scales.affine, size_of(n.residual) ? n.residual.data : nullptr});
}

template <class T> void run(const NormalizeToAffine<T>& n) {
    const Scales<T> scales(n);
    const std::vector<double> sums = sum_by_channel(n.x, AffineTerms<T>{n.adjoint.data, scales.affine});
    for (long c = 0; c < scales.channels; ++c) {
        n.out.data[c] = T(sums[c]);
        n.out.data[scales.channels + c] = T(sums[scales.channels + c] * scales.inverse_deviation()[c]);
    }
}

template <class T> void run(const NormalizeToInput<T>& n) {
    const Scales<T> scales(n);
    const T pixels = T(pixels_of(n.x));
    for (long c = 0; c < scales.channels; ++c) {
        scales.spare(0)[c] = n.affine.data[c] / pixels;
        scales.spare(1)[c] = n.affine.data[scales.channels + c] * scales.inverse_deviation()[c] / pixels;
    }
    map_elements(n.out, InputAdjoint<T>{n.out.data, n.adjoint.data, scales.spare(0), scales.spare(1), scales.affine});
}

LANTERN_INSTANTIATE(Moments);
LANTERN_INSTANTIATE(Normalize);
LANTERN_INSTANTIATE(NormalizeToAffine);
LANTERN_INSTANTIATE(NormalizeToInput);

}  // namespace lantern
