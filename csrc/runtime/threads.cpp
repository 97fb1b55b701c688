#include "threads.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace lantern {
namespace {

std::atomic<int> wanted_threads = 1;

class Crew {
  public:
    // A forked child has none of the threads and may find the locks held, so it leaves that crew alone.
    static Crew*& instance() {
        static Crew* crew = (pthread_atfork(nullptr, nullptr, [] { instance() = new Crew; }), new Crew);
        return crew;
    }

    void run(int threads, const std::function<void(int)>& work, const std::function<void()>& waiting) {
        const std::unique_lock reserved(reservation_, std::try_to_lock);
        if (!reserved || threads == 1) return work(0);
        std::unique_lock lock(mutex_);
        for (; size_ < threads; ++size_) std::thread(&Crew::serve, this, size_, round_).detach();
        work_ = &work;
        threads_ = threads;
        busy_ = threads - 1;
        ++round_;
        lock.unlock();
        started_.notify_all();
        work(0);
        for (lock.lock(); !finished_.wait_for(lock, std::chrono::milliseconds(100), [&] { return busy_ == 0; }); lock.lock()) {
            lock.unlock();
            waiting();
        }
    }

  private:
    void serve(int index, long last_round) {
        for (std::unique_lock lock(mutex_);;) {
            started_.wait(lock, [&] { return round_ != last_round; });
            last_round = round_;
            if (index >= threads_) continue;
            lock.unlock();
            (*work_)(index);
            lock.lock();
            if (--busy_ == 0) finished_.notify_one();
        }
    }

    std::mutex reservation_, mutex_;
    std::condition_variable started_, finished_;
    const std::function<void(int)>* work_ = nullptr;
    int size_ = 1, threads_ = 0, busy_ = 0;
    long round_ = 0;
};

}  // namespace

void set_thread_count(int threads) { wanted_threads = threads; }

int thread_count() { return wanted_threads; }

void run_on_threads(int threads, const std::function<void(int)>& work, const std::function<void()>& waiting) {
    Crew::instance()->run(threads, work, waiting);
}

}  // namespace lantern
