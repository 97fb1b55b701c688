// Large pieces of memory, shared by all calls. Fresh pages cost more than most work done on them, so freed ones are kept.
#pragma once

#include <new>

namespace lantern {

// The call would take more memory than the machine has.
struct Exhausted : std::bad_alloc {};

long memory_limit();

// Aligned to 64 bytes. After the first `dirty` bytes, the pages are fresh and hold zeros.
void* take_large_block(long bytes, long& dirty);
void return_large_block(void* start, long bytes);

// A kernel's working memory, which starts out unset.
template <class T> class Borrowed {
  public:
    explicit Borrowed(long count) : bytes_(count * sizeof(T)) {
        long dirty;
        data_ = static_cast<T*>(take_large_block(bytes_, dirty));
    }
    Borrowed(const Borrowed&) = delete;
    ~Borrowed() { return_large_block(data_, bytes_); }

    T* data() const { return data_; }

  private:
    long bytes_;
    T* data_;
};

}  // namespace lantern
