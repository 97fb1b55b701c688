// The threads that parallel loops and large kernels run on. They are made when first needed, and again after a fork.
#pragma once

#include <algorithm>
#include <exception>
#include <mutex>

namespace lantern {

void set_thread_count(int threads);
int thread_count();

struct Job {
    void (*run)(const void* captures, int part);
    const void* captures;
};

// Runs each part once and returns when all are done, calling `waiting`, if there is one, ten times a second until then.
// Part 0 runs here. So does any other whose thread is slow to wake or is working for someone else. No part may throw.
void run_job(int parts, Job job, const Job* waiting = nullptr);

template <class Work> Job job_of(const Work& work) {
    return {[](const void* captures, int part) { (*static_cast<const Work*>(captures))(part); }, &work};
}

// Calls `work(first, length)` on ranges that cover `count` and start at multiples of `grain`. The same thread gets
// the same range each time, which keeps it in that core's cache.
template <class Work> void share_range(long count, long grain, const Work& work) {
    const long grains = (count + grain - 1) / grain, parts = std::min<long>(grains, thread_count());
    const auto run_part = [=](int part) {
        const long first = grains * part / parts * grain;
        work(first, std::min(grains * (part + 1) / parts * grain, count) - first);
    };
    run_job(static_cast<int>(parts), job_of(run_part));
}

// The same for work that may throw. The exception of the earliest range comes out, once all have ended.
template <class Work> void share_fallible_range(long count, const Work& work) {
    std::mutex mutex;
    std::exception_ptr failure;
    long failed = count;
    share_range(count, 1, [&](long first, long length) {
        try {
            work(first, length);
        } catch (const std::exception&) {
            const std::lock_guard lock(mutex);
            if (first < failed) failed = first, failure = std::current_exception();
        }
    });
    if (failure) std::rethrow_exception(failure);
}

}  // namespace lantern
