#include "pool.h"

#include <algorithm>
#include <cstring>

#include "large_blocks.h"

namespace lantern {
namespace {

constexpr int borrowed_at_once = 32;

long capacity_of(int size_class) { return (4L + size_class % 4) << (6 + size_class / 4); }

}  // namespace

Pool::~Pool() {
    reset();
    for (Block* slab : slabs_) return_large_block(slab, slab_bytes);
}

Block* Pool::allocate(long bytes, bool zeroed) {
    if (bytes < 0 || bytes > memory_limit() - bytes_in_use_) throw Exhausted();
    const int size_class = class_of(bytes + sizeof(Block));
    if (size_class < small_classes) {
        if (lender_ && !free_[size_class]) borrow(size_class);
        if (Block* block = reuse(bytes, zeroed)) return block;
        return start(carve(capacity_of(size_class)), bytes, size_class, zeroed ? bytes : 0);
    }
    long dirty;
    Block* block = static_cast<Block*>(take_large_block(bytes + sizeof(Block), dirty));
    large_.insert(block);
    bytes_in_use_ += bytes;
    return start(block, bytes, size_class, zeroed ? std::clamp<long>(dirty - sizeof(Block), 0, bytes) : 0);
}

void Pool::borrow(int size_class) {
    if (exhausted_classes_ >> size_class & 1) return;
    const std::lock_guard lock(lender_->lending_);
    Block*& theirs = lender_->free_[size_class];
    for (int taken = 0; theirs && taken < borrowed_at_once; ++taken) {
        Block* block = std::exchange(theirs, theirs->next);
        block->next = std::exchange(free_[size_class], block);
    }
    if (!theirs) exhausted_classes_ |= 1UL << size_class;
}

void Pool::adopt(Pool& borrower) {
    for (Block* block : borrower.large_) bytes_in_use_ += block->bytes, borrower.bytes_in_use_ -= block->bytes;
    large_.merge(borrower.large_);
}

Block* Pool::allocate_on_device(long bytes, bool zeroed) {
    Block* block = allocate(0, false);
    block->base = device->allocate(bytes);
    block->bytes = bytes;
    block->is_on_device = true;
    on_device_.insert(block);
    if (zeroed) device->zero(block->base, bytes);
    return block;
}

Block* Pool::carve(long capacity) {
    if (slab_end_ - cursor_ < capacity) {
        long dirty;
        if (slabs_in_use_ == slabs_.size()) slabs_.push_back(static_cast<Block*>(take_large_block(slab_bytes, dirty)));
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
    if (block->is_on_device && on_device_.erase(block)) device->release(block->base);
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

void Pool::give_back(Block* block) { return_large_block(block, block->bytes + sizeof(Block)); }

void Pool::reset() {
    if (device) {
        for (Block* block : on_device_) device->release(block->base);
        on_device_.clear();
        device = nullptr;
    }
    if (!large_.empty()) {
        for (Block* block : large_) give_back(block);
        large_ = {};
    }
    for (; slabs_.size() > 1; slabs_.pop_back()) return_large_block(slabs_.back(), slab_bytes);
    std::memset(free_, 0, sizeof free_);
    dying_.clear();
    slabs_in_use_ = 0;
    cursor_ = slab_end_ = nullptr;
    bytes_in_use_ = 0;
}

}  // namespace lantern
