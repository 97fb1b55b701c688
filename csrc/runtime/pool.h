// The memory of one call. Everything in it is released at once when the call ends, however it ends.
#pragma once

#include <lantern/abi.h>

#include <cstring>
#include <mutex>
#include <unordered_set>
#include <utility>
#include <vector>

#include "device.h"

namespace lantern {

using lt::Block;

// The tasks of a parallel loop may hold the same block. None of them holds the last reference to it.
inline long count(Block* block, long change) { return __atomic_add_fetch(&block->references, change, __ATOMIC_RELAXED); }

class Pool {
  public:
    Pool() = default;
    Pool(const Pool&) = delete;
    ~Pool();

    // The block has one reference.
    Block* allocate(long bytes, bool zeroed);
    Block* allocate_on_device(long bytes, bool zeroed);
    // Frees a block whose count has reached zero, and what only it referred to.
    void destroy(Block* block);
    void release(Block* block) {
        if (block && count(block, -1) == 0) destroy(block);
    }
    void reset();

    // The usual cases of `allocate` and `destroy`, for small arrays. They give null and false in the others.
    Block* reuse(long bytes, bool zeroed) {
        if (static_cast<unsigned long>(bytes) > largest_small - sizeof(Block)) return nullptr;
        const int size_class = class_of(bytes + sizeof(Block));
        Block* block = free_[size_class];
        if (!block) return nullptr;
        free_[size_class] = block->next;
        return start(block, bytes, size_class, zeroed ? bytes : 0);
    }
    bool keep_for_reuse(Block* block) {
        if (block->row || block->shadow || block->origin || block->is_on_device || is_large(block)) return false;
        block->next = std::exchange(free_[block->size_class], block);
        return true;
    }

    // A task may make a block that its caller later frees. So a thread's pool first takes the caller's free blocks, and
    // after the tasks the caller's pool takes over its large ones.
    void borrow_from(Pool& lender) { lender_ = &lender, exhausted_classes_ = 0; }
    void adopt(Pool& borrower);

    static bool is_large(const Block* block) { return block->size_class >= small_classes; }
    bool can_detach(Block* block) const { return is_large(block) && large_.count(block); }
    // Lets a large block outlive the call. It must later go to `give_back`, which any thread may call.
    void detach(Block* block);
    static void give_back(Block* block);
    // Lets a block's memory on the device outlive the call. It must later go to `Device::release`.
    void detach_from_device(Block* block) { on_device_.erase(block); }

    long bytes_in_large_blocks() const { return bytes_in_use_ - static_cast<long>(slabs_in_use_) * slab_bytes; }

    Device* device = nullptr;

  private:
    static constexpr int small_classes = 33;
    static constexpr long largest_small = 1L << 16, slab_bytes = 1L << 20;

    // Capacities start at 256 bytes and take four steps to each doubling, so all are multiples of 64.
    static int class_of(long capacity) {
        if (capacity <= 256) return 0;
        const int doubling = 63 - __builtin_clzl(capacity - 1);
        return 4 * (doubling - 8) + static_cast<int>(((capacity - 1) >> (doubling - 2)) & 3) + 1;
    }
    static Block* start(Block* block, long bytes, int size_class, long bytes_to_zero) {
        *block = {1, reinterpret_cast<char*>(block + 1), bytes, nullptr, nullptr, nullptr, nullptr, 0, 0, size_class, 0, 0};
        if (bytes_to_zero) std::memset(block->base, 0, bytes_to_zero);
        return block;
    }

    void borrow(int size_class);
    Block* carve(long capacity);
    void recycle(Block* block);

    Block* free_[small_classes] = {};
    std::vector<Block*> slabs_;
    std::size_t slabs_in_use_ = 0;
    char *cursor_ = nullptr, *slab_end_ = nullptr;
    std::unordered_set<Block*> large_, on_device_;
    std::vector<Block*> dying_;
    long bytes_in_use_ = 0;
    Pool* lender_ = nullptr;
    unsigned long exhausted_classes_ = 0;  // a bit for each that the lender has no more of
    std::mutex lending_;
};

// Calls `visit` on each cell of a table that holds a reference.
template <class Visit>
void for_each_reference(Block* table, Visit visit) {
    if (!table->row || table->row[1] == 0) return;
    Block** cells = reinterpret_cast<Block**>(table + 1);
    for (Block** end = cells + table->bytes / 8; cells < end; cells += table->row[0]) {
        for (long n = 0; n < table->row[1]; ++n) visit(cells[table->row[2 + n]]);
    }
}

}  // namespace lantern
