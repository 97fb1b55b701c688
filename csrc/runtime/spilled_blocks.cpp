#include "spilled_blocks.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <map>
#include <mutex>
#include <string>

#include "large_blocks.h"

namespace lantern {
namespace {

struct Spilled {
    std::mutex mutex;
    std::string folder;
    std::map<void*, long> blocks;
};

// Never destroyed: results may outlive static objects.
Spilled& spilled() {
    static Spilled* const all = new Spilled;
    return *all;
}

// A process that spills nothing never takes the lock.
std::atomic<long> least_spilled{0}, spilled_count{0};

}  // namespace

void spill_blocks(const char* folder, long least_bytes) {
    const std::lock_guard lock(spilled().mutex);
    spilled().folder = folder;
    least_spilled = least_bytes;
}

void* take_spilled_block(long bytes) {
    if (const long bound = least_spilled; !bound || bytes < bound) return nullptr;
    const std::lock_guard lock(spilled().mutex);
    std::string path = spilled().folder + "/spilled-XXXXXX";
    const int file = mkostemp(path.data(), O_CLOEXEC);
    if (file < 0) throw Exhausted();
    unlink(path.c_str());
    // Were the disk to fill up later, a write would be a signal and not an error.
    void* const start = posix_fallocate(file, 0, bytes) ? MAP_FAILED : mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (start == MAP_FAILED) throw Exhausted();
    spilled().blocks.emplace(start, bytes);
    ++spilled_count;
    return start;
}

bool return_spilled_block(void* start) {
    if (!spilled_count) return false;
    const std::lock_guard lock(spilled().mutex);
    const auto found = spilled().blocks.extract(start);
    if (!found) return false;
    munmap(start, found.mapped());
    --spilled_count;
    return true;
}

void release_spilled_pages() {
    const std::lock_guard lock(spilled().mutex);
    for (const auto& [start, bytes] : spilled().blocks) madvise(start, bytes, MADV_DONTNEED);
}

}  // namespace lantern
