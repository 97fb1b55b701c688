// Pieces are cut from long mappings and merge again when they are freed, so memory that held one size serves any other:
// a backward pass puts its adjoints where the activations were.
#include "large_blocks.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <list>
#include <map>
#include <memory_resource>
#include <mutex>
#include <set>

#include "spilled_blocks.h"

namespace lantern {
namespace {

constexpr long huge_page = 2L << 20, least_mapping = 1L << 30;

long round_up(long bytes, long unit) { return (bytes + unit - 1) / unit * unit; }

long machine_bytes() {
    static const long bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    return bytes;
}

// An odd number of cache lines, so that arrays of round sizes do not all start in one set of the cache.
long padded(long bytes) { return round_up(bytes, 128) + 64; }

// Everything from `top` on is free, and everything from `clean` on has never been touched.
struct Mapping {
    char *start, *top, *clean, *end;
};

class LargeBlocks {
  public:
    static LargeBlocks& instance() {
        static LargeBlocks* const blocks = new LargeBlocks;  // never destroyed: results may outlive static objects
        return *blocks;
    }

    char* take(long bytes, long& dirty) {
        const std::lock_guard lock(mutex_);
        dirty = bytes;
        if (const auto best = by_size_.lower_bound({bytes, nullptr}); best != by_size_.end()) {
            const auto [size, start] = *best;
            remove_gap(start, size);
            if (size > bytes) add_gap(start + bytes, size - bytes);
            return start;
        }
        const auto has_room = [=](const Mapping& each) { return each.end - each.top >= bytes; };
        const auto found = std::find_if(mappings_.begin(), mappings_.end(), has_room);
        Mapping& mapping = found != mappings_.end() ? *found : map(bytes);
        char* const start = mapping.top;
        dirty = mapping.clean - start;
        mapping.top += bytes;
        mapping.clean = std::max(mapping.clean, mapping.top);
        return start;
    }

    void put(char* start, long bytes) {
        const std::lock_guard lock(mutex_);
        const auto holds = [=](const Mapping& each) { return each.start <= start && start < each.end; };
        const auto mapping = std::find_if(mappings_.begin(), mappings_.end(), holds);
        char* end = start + bytes;
        if (const auto after = by_start_.find(end); after != by_start_.end() && end < mapping->end) {
            end += after->second;
            remove_gap(after->first, after->second);
        }
        if (auto before = by_start_.lower_bound(start); before != by_start_.begin() && start > mapping->start) {
            if (--before; before->first + before->second == start) {
                start = before->first;
                remove_gap(before->first, before->second);
            }
        }
        if (end != mapping->top) {
            add_gap(start, end - start);
            if (kept_bytes() > most_kept()) release_pages(end - bytes, end);
        } else if (mapping->top = start; kept_bytes() > most_kept()) {
            trim(*mapping);
        }
    }

  private:
    LargeBlocks() {
        const auto unlock = [] { instance().mutex_.unlock(); };
        pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
    }

    static long most_kept() { return machine_bytes() / 8; }

    long kept_bytes() const {
        long bytes = gap_bytes_;
        for (const Mapping& each : mappings_) bytes += each.clean - each.top;
        return bytes;
    }

    // Where address space is limited, a mapping is only as long as its first piece.
    Mapping& map(long bytes) {
        for (const long least : {least_mapping, huge_page}) {
            const long size = round_up(std::max(bytes, least), huge_page);
            void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
            if (pages == MAP_FAILED) continue;
            char* const start = static_cast<char*>(pages);
            // A small program should not pay for a whole huge page.
            const long plain = mappings_.empty() ? huge_page : 0;
            madvise(start + plain, size - plain, MADV_HUGEPAGE);
            return mappings_.emplace_back(Mapping{start, start, start, start + size});
        }
        throw Exhausted();
    }

    static char* page_after(char* address) { return reinterpret_cast<char*>(round_up(reinterpret_cast<long>(address), huge_page)); }

    static void release_pages(char* start, char* end) {
        char *const first = page_after(start), *const last = page_after(end + 1) - huge_page;
        if (first < last) madvise(first, last - first, MADV_DONTNEED);
    }

    static void trim(Mapping& mapping) {
        char* const first = page_after(mapping.top);
        if (first >= mapping.clean) return;
        madvise(first, mapping.clean - first, MADV_DONTNEED);
        mapping.clean = first;
    }

    void add_gap(char* start, long size) {
        by_start_.emplace(start, size);
        by_size_.emplace(size, start);
        gap_bytes_ += size;
    }

    void remove_gap(char* start, long size) {
        by_start_.erase(start);
        by_size_.erase({size, start});
        gap_bytes_ -= size;
    }

    std::mutex mutex_;
    std::pmr::unsynchronized_pool_resource nodes_;
    std::list<Mapping> mappings_;
    std::pmr::map<char*, long> by_start_{&nodes_};
    std::pmr::set<std::pair<long, char*>> by_size_{&nodes_};
    long gap_bytes_ = 0;
};

}  // namespace

long memory_limit() { return machine_bytes() / 4 * 3; }

void* take_large_block(long bytes, long& dirty) {
    dirty = 0;
    void* const spilled = take_spilled_block(padded(bytes));
    return spilled ? spilled : LargeBlocks::instance().take(padded(bytes), dirty);
}

void return_large_block(void* start, long bytes) {
    if (!return_spilled_block(start)) LargeBlocks::instance().put(static_cast<char*>(start), padded(bytes));
}

}  // namespace lantern
