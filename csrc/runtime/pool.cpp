#include "pool.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <mutex>

namespace lantern {
namespace {

constexpr long slab_bytes = 2L << 20;
constexpr long kept_bytes = 512L << 20;  // of free large blocks: fresh pages cost more than most work done on them
constexpr int class_count = 255;

// Capacities start at 256 bytes and take four steps to each doubling, so all are multiples of 64.
int class_of(long capacity) {
    if (capacity <= 256) return 0;
    const int doubling = 63 - __builtin_clzl(capacity - 1);
    return 4 * (doubling - 8) + static_cast<int>(((capacity - 1) >> (doubling - 2)) & 3) + 1;
}

long capacity_of(int size_class) { return (4L + size_class % 4) << (6 + size_class / 4); }

long memory_limit() {
    static const long limit = sysconf(_SC_PHYS_PAGES) / 4 * 3 * sysconf(_SC_PAGESIZE);
    return limit;
}

// Free large blocks, shared by all calls.
class Depot {
  public:
    static Depot& instance() {
        static Depot* const depot = new Depot;  // never destroyed: results may outlive static objects
        return *depot;
    }

    Block* take(int size_class, bool& is_zero) {
        const long capacity = capacity_of(size_class);
        {
            const std::lock_guard lock(mutex_);
            if (Block* block = free_[size_class]) {
                free_[size_class] = block->next;
                bytes_ -= capacity;
                is_zero = false;
                return block;
            }
        }
        void* pages = mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (pages == MAP_FAILED) throw Exhausted();
        if (capacity >= slab_bytes) madvise(pages, capacity, MADV_HUGEPAGE);
        is_zero = true;
        return static_cast<Block*>(pages);
    }

    void put(Block* block, int size_class) {
        const long capacity = capacity_of(size_class);
        const std::lock_guard lock(mutex_);
        if (bytes_ + capacity > kept_bytes) {
            munmap(block, capacity);
        } else {
            block->next = free_[size_class];
            free_[size_class] = block;
            bytes_ += capacity;
        }
    }

  private:
    Depot() {
        const auto unlock = [] { instance().mutex_.unlock(); };
        pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
    }

    std::mutex mutex_;
    Block* free_[class_count] = {};
    long bytes_ = 0;
};

}  // namespace

Pool::~Pool() {
    reset();
    for (Block* slab : slabs_) Depot::instance().put(slab, class_of(slab_bytes));
}

Block* Pool::allocate(long bytes, bool zeroed) {
    if (bytes < 0 || bytes > memory_limit() - bytes_in_use_) throw Exhausted();
    const int size_class = class_of(bytes + sizeof(Block));
    bool is_zero = false;
    Block* block;
    if (size_class >= small_classes) {
        block = Depot::instance().take(size_class, is_zero);
        large_.insert(block);
        bytes_in_use_ += bytes;
    } else if ((block = free_[size_class])) {
        free_[size_class] = block->next;
    } else {
        block = carve(capacity_of(size_class));
    }
    *block = {1, reinterpret_cast<char*>(block + 1), bytes, nullptr, nullptr, nullptr, nullptr, 0, 0, size_class, 0};
    if (zeroed && !is_zero) std::memset(block->base, 0, bytes);
    return block;
}

Block* Pool::carve(long capacity) {
    if (slab_end_ - cursor_ < capacity) {
        bool is_zero;
        if (slabs_in_use_ == slabs_.size()) slabs_.push_back(Depot::instance().take(class_of(slab_bytes), is_zero));
        cursor_ = reinterpret_cast<char*>(slabs_[slabs_in_use_++]);
        slab_end_ = cursor_ + slab_bytes;
        bytes_in_use_ += slab_bytes;
    }
    cursor_ += capacity;
    return reinterpret_cast<Block*>(cursor_ - capacity);
}

void Pool::destroy(Block* block) {
    const auto drop = [this](Block* held) {
        if (held && count(held, -1) == 0) dying_.push_back(held);
    };
    // Without recursion, since a linked list may be millions long.
    for (;;) {
        for_each_reference(block, drop);
        for (Block* shadow = block->shadow; shadow; shadow = shadow->next) drop(shadow);
        drop(block->origin);
        recycle(block);
        if (dying_.empty()) return;
        block = dying_.back();
        dying_.pop_back();
    }
}

void Pool::recycle(Block* block) {
    if (is_large(block)) {
        detach(block);
        give_back(block);
    } else {
        block->next = free_[block->size_class];
        free_[block->size_class] = block;
    }
}

void Pool::detach(Block* block) {
    large_.erase(block);
    bytes_in_use_ -= block->bytes;
}

void Pool::give_back(Block* block) { Depot::instance().put(block, block->size_class); }

void Pool::reset() {
    if (!large_.empty()) {
        for (Block* block : large_) give_back(block);
        large_ = {};
    }
    for (; slabs_.size() > 1; slabs_.pop_back()) Depot::instance().put(slabs_.back(), class_of(slab_bytes));
    std::memset(free_, 0, sizeof free_);
    dying_.clear();
    slabs_in_use_ = 0;
    cursor_ = slab_end_ = nullptr;
    bytes_in_use_ = 0;
}

}  // namespace lantern
