// The threads that parallel loops run on. They are made when first needed, and again after a fork.
#pragma once

#include <functional>

namespace lantern {

void set_thread_count(int threads);
int thread_count();

// Calls `work(0)` here and `work(1)` to `work(threads - 1)` on other threads, and waits for all, calling `waiting` now
// and then. If another caller has the threads, only `work(0)` is called, so it must be able to do everything.
void run_on_threads(int threads, const std::function<void(int)>& work, const std::function<void()>& waiting);

}  // namespace lantern
