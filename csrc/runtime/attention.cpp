// Scaled dot-product attention, a block of queries at a time, so that memory is linear in the length.
//
// The adjoint computes each block's weights again, and so needs nothing but the inputs. A causal block stops at the last
// key that it sees.
#include <algorithm>

#include "attention_rows.h"
#include "large_blocks.h"
#include "network_kernels.h"
#include "panel_kernel.h"
#include "threads.h"

namespace lantern {
namespace {

constexpr long widest_panel = 64;
constexpr double shared_multiplications = 1 << 19;

constexpr long padded(long columns) { return divide_up(columns, widest_panel) * widest_panel; }

// A right operand, laid out for the tiles.
template <class T> struct Packed {
    T* panels;
    long depth;
};

struct Pack {
    template <int lanes, int registers, class T> KERNEL static void run(T* panels, const Matrix<T>& b) {
        Panels::pack_panels<tile_vectors(registers) * lanes>(b, panels);
    }
};

// By as many rows of `b` as `a` has columns.
struct Multiply {
    template <int lanes, int registers, class T>
    KERNEL static void run(T* out, long pitch, long columns, const Matrix<T>& a, const Packed<T>& b, bool add) {
        constexpr int vectors = tile_vectors(registers), width = vectors * lanes;
        NothingComing nothing;
        for (long k = 0; k == 0 || k < a.columns; k += Panels::deepest_block) {
            const long depth = std::min(Panels::deepest_block, a.columns - k);
            for (long j = 0; j < columns; j += width) {
                for (long i = 0; i < a.rows; i += tile_rows) {
                    const T* row[tile_rows];
                    UNROLLED for (int n = 0; n < tile_rows; ++n) row[n] = a.data + std::min(i + n, a.rows - 1) * a.row_stride + k * a.column_stride;
                    multiply_tile<lanes, vectors, width>(out + i * pitch + j, pitch, a.rows - i, columns - j, row, a.column_stride,
                                                         b.panels + j * b.depth + k * width, depth, add || k > 0, nothing);
                }
            }
        }
    }
};

template <class T> Matrix<T> head_of(const Heads<T>& x, long item, long head) {
    const auto stride = [&](int axis) { return x.shape[axis] == 1 ? 0 : x.strides[axis]; };  // a mask may broadcast
    return {x.data + item * stride(0) + head * stride(1), x.shape[2], x.shape[3], stride(2), stride(3)};
}

template <class T> struct Sizes {
    explicit Sizes(const Attention<T>& a)
        : batch(a.query.shape[0]), heads(a.query.shape[1]), queries(a.query.shape[2]), keys(a.key.shape[2]),
          features(a.query.shape[3]), values(a.value.shape[3]) {}

    long batch, heads, queries, keys, features, values;
    // Short blocks skip more of a causal square. Long ones read the keys less often.
    long block = keys > 512 ? 8 * tile_rows : 4 * tile_rows;
    long pitch = padded(keys) + 16;  // rows that lay a power of two apart would evict one another

    int parts(long tasks) const {
        const bool is_large = double(batch * heads) * queries * keys * (features + values) > shared_multiplications;
        return is_large ? int(std::min<long>(tasks, thread_count())) : 1;
    }
};

// One thread's view of one head at a time.
template <class T> class Head : protected Sizes<T> {
  public:
    static long room(const Sizes<T>& s, bool is_adjoint) {
        const long widest = std::max(s.features, s.values), operand = padded(s.keys) * padded(widest);
        return (is_adjoint ? 3 : 2) * operand + (is_adjoint ? 3 : 1) * s.block * s.pitch + 2 * s.block * padded(widest);
    }

    Head(const Attention<T>& a, T* room, bool is_adjoint) : Sizes<T>(a), a_(a) {
        const long widest = padded(std::max(this->features, this->values));
        const auto take = [&](long count) { return std::exchange(room, room + count); };
        keys_across_.panels = take(padded(this->keys) * widest), values_.panels = take(padded(this->keys) * widest);
        weights_ = take(this->block * this->pitch), queries_ = take(this->block * widest), rows_.panels = take(this->block * widest);
        if (!is_adjoint) return;
        keys_.panels = take(padded(this->keys) * widest);
        adjoints_ = take(this->block * this->pitch), kept_ = take(this->block * this->pitch);
    }

    void attend(const Heads<T>& out, long number, long first) {
        if (number != number_) {
            turn_to(number);
            pack(values_, head(a_.value));
        }
        weigh(first);
        const Matrix<T> kept = thinned(weights_, first);
        T* const target = out.data + item_ * out.strides[0] + first * out.strides[1] + head_ * out.strides[2];
        multiply(target, out.strides[1], this->values, kept, values_, false);
    }

    void pull_back(const AttendToInputs<T>& pulled, long number) {
        const long length = this->queries, count = this->keys, width = this->features, heads = this->batch * this->heads;
        T* const to_queries = pulled.out.data + number * length * width;
        T* const to_keys = pulled.out.data + (heads * length + number * count) * width;
        T* const to_values = pulled.out.data + heads * (length + count) * width + number * count * this->values;
        std::fill_n(to_keys, count * width, T(0));
        std::fill_n(to_values, count * this->values, T(0));
        turn_to(number);
        pack(keys_, head(a_.key));
        pack(values_, transposed(head(a_.value)));
        for (long first = 0; first < length && !is_interrupted(); first += this->block) {
            const Matrix<T> scaled = weigh(first), given = rows_of(head(pulled.adjoint), first, scaled.rows);
            const Matrix<T> kept = thinned(kept_, first);
            multiply_scores(adjoints_, given, values_);
            dispatch<SoftmaxAdjoint>(adjoints_, weights_, kept.data, rows_of_scores_);
            pack(rows_, given);
            multiply(to_values, this->values, this->values, transposed(kept), rows_, true);
            pack(rows_, scaled);
            multiply(to_keys, width, width, transposed(block_at(adjoints_)), rows_, true);
            multiply(to_queries + first * width, width, width, block_at(adjoints_), keys_, false);
            for (long n = first * width; n < (first + scaled.rows) * width; ++n) to_queries[n] *= T(a_.scale);
            if (pulled.wants_mask) add_to_mask(pulled.out.data + heads * ((length + count) * width + count * this->values), first);
        }
    }

  private:
    Matrix<T> head(const Heads<T>& x) const { return head_of(x, item_, head_); }
    Matrix<T> block_at(const T* data) const { return {data, rows_of_scores_.count, rows_of_scores_.length, this->pitch, 1}; }

    static void pack(Packed<T>& packed, const Matrix<T>& b) {
        packed.depth = b.rows;
        dispatch<Pack>(packed.panels, b);
    }

    static void multiply(T* out, long pitch, long columns, const Matrix<T>& a, const Packed<T>& b, bool add) {
        dispatch<Multiply>(out, pitch, columns, a, b, add);
    }

    // A row has room for whole vectors, which are quicker to store.
    void multiply_scores(T* out, const Matrix<T>& a, const Packed<T>& b) const {
        const long lanes = vector_bytes / sizeof(T);
        multiply(out, this->pitch, divide_up(rows_of_scores_.length, lanes) * lanes, a, b, false);
    }

    void turn_to(long number) {
        number_ = number, item_ = number / this->heads, head_ = number % this->heads;
        pack(keys_across_, transposed(head(a_.key)));
    }

    // Finds the weights of the block that starts at this query. Gives its queries, times the scale.
    Matrix<T> weigh(long first) {
        const long count = std::min(this->block, this->queries - first);
        const Matrix<T> scaled = lantern::pack(rows_of(head(a_.query), first, count), queries_);
        for (long n = 0; n < count * this->features; ++n) queries_[n] *= T(a_.scale);
        const long length = a_.is_causal ? std::min(this->keys, first + count) : this->keys;
        rows_of_scores_ = {count, length, this->pitch, a_.is_causal ? first + 1 : length, nullptr, 0, 0};
        if (a_.mask.shape[3]) {
            const Matrix<T> mask = rows_of(head(a_.mask), first, count);
            rows_of_scores_.mask = mask.data;
            rows_of_scores_.mask_row_stride = mask.row_stride, rows_of_scores_.mask_column_stride = mask.column_stride;
        }
        multiply_scores(weights_, scaled, keys_across_);
        dispatch<Softmax>(weights_, rows_of_scores_);
        return scaled;
    }

    // The weights after dropout, which goes to `room` if there is any.
    Matrix<T> thinned(T* room, long first) const {
        if (a_.dropout == 0) return block_at(weights_);
        for (long i = 0; i < rows_of_scores_.count; ++i) {
            const lt::u64 position = a_.position + lt::u64(number_ * this->queries + first + i) * this->keys;
            dispatch<Thin>(room + i * this->pitch, weights_ + i * this->pitch, rows_of_scores_.length, position, a_.dropout);
        }
        return block_at(room);
    }

    void add_to_mask(T* adjoint, long first) const {
        const long* const sizes = a_.mask.shape;
        adjoint += (item_ % sizes[0] * sizes[1] + head_ % sizes[1]) * sizes[2] * sizes[3];
        for (long i = 0; i < rows_of_scores_.count; ++i) {
            T* const row = adjoint + (first + i) % sizes[2] * sizes[3];
            for (long j = 0; j < rows_of_scores_.length; ++j) row[sizes[3] == 1 ? 0 : j] += adjoints_[i * this->pitch + j];
        }
    }

    const Attention<T>& a_;
    long number_ = -1, item_ = 0, head_ = 0;
    Packed<T> keys_across_{}, keys_{}, values_{}, rows_{};
    T *queries_, *weights_, *adjoints_ = nullptr, *kept_ = nullptr;
    ScoreRows<T> rows_of_scores_{};
};

// Calls `work(head, task)` for each task. A thread's tasks are neighbours, so that it seldom turns to another head.
template <class T, class Work> void share_tasks(const Attention<T>& a, long tasks, bool is_adjoint, const Work& work) {
    const Sizes<T> sizes(a);
    const long parts = sizes.parts(tasks), room = Head<T>::room(sizes, is_adjoint);
    const Borrowed<T> rooms(parts * room);
    share_range(parts, 1, [&](long part, long) {
        Head<T> head(a, rooms.data() + part * room, is_adjoint);
        for (long task = tasks * part / parts; task < tasks * (part + 1) / parts && !is_interrupted(); ++task) work(head, task);
    });
}

}  // namespace

template <class T> void run(const Attend<T>& attend) {
    const Sizes<T> s(attend.given);
    if (size_of(attend.out) == 0 || s.keys == 0) return void(std::fill_n(attend.out.data, size_of(attend.out), T(0)));
    const long blocks = divide_up(s.queries, s.block);
    share_tasks(attend.given, s.batch * s.heads * blocks, false, [&](Head<T>& head, long task) {
        // Early and late blocks alternate, since causal ones grow.
        const long turn = task % blocks, block = turn % 2 ? blocks - 1 - turn / 2 : turn / 2;
        head.attend(attend.out, task / blocks, block * s.block);
    });
}

template <class T> void run(const AttendToInputs<T>& pulled) {
    const Sizes<T> s(pulled.given);
    const long size = pulled.out.shape[0], *mask = pulled.given.mask.shape;
    const bool is_empty = s.batch * s.heads * s.queries * s.keys == 0;
    const long cleared = is_empty ? size : pulled.wants_mask ? mask[0] * mask[1] * mask[2] * mask[3] : 0;
    std::fill_n(pulled.out.data + size - cleared, cleared, T(0));
    if (is_empty) return;
    // The heads that add to one part of the mask's adjoint are one task.
    const long items = pulled.wants_mask ? mask[0] : s.batch, heads = pulled.wants_mask ? mask[1] : s.heads;
    share_tasks(pulled.given, items * heads, true, [&](Head<T>& head, long task) {
        for (long item = task / heads; item < s.batch; item += items) {
            for (long each = task % heads; each < s.heads; each += heads) head.pull_back(pulled, item * s.heads + each);
        }
    });
}

LANTERN_INSTANTIATE(Attend);
LANTERN_INSTANTIATE(AttendToInputs);

}  // namespace lantern
