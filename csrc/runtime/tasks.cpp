// Runs the tasks of a loop, each in a helper of the call, side by side on threads.
#include <algorithm>
#include <atomic>
#include <deque>
#include <stdexcept>

#include "call.h"
#include "threads.h"
#include "ticker.h"

namespace lantern {
namespace {

// Stands for the call's host on one thread. It ends a task whose outcome no longer matters, which might never end itself.
struct Member final : Host {
    Member(Host& host, bool leads, const std::atomic<long>& first_failure) : host(host), leads(leads), first_failure(first_failure) {}

    void attend() override {
        __atomic_store_n(&is_alerted, false, __ATOMIC_SEQ_CST);
        is_cancelled = task > first_failure;
        if (is_cancelled) throw std::runtime_error("cancelled");
        if (leads) host.attend();
    }
    void receive(long site, const Word* words, const bool* is_reference, long length, Pool& pool) override {
        host.receive(site, words, is_reference, length, pool);
    }

    Host& host;
    const bool leads;  // whether it is on the caller's own thread
    const std::atomic<long>& first_failure;
    long task = 0;
    volatile bool is_alerted = false;
    bool is_cancelled = false;
};

}  // namespace

void Call::hire(int helpers) {
    while (static_cast<int>(helpers_.size()) < helpers) helpers_.push_back(std::make_unique<Call>());
    for (int n = 0; n < helpers; ++n) {
        helpers_[n]->stack_.reserve(stack_limit_);
        helpers_[n]->pool.borrow_from(pool);
    }
}

// What the tasks have saved outlives them.
void Call::adopt_memory_of(int helpers) {
    for (int n = 0; n < helpers; ++n) {
        pool.adopt(helpers_[n]->pool);
        tape_.adopt(helpers_[n]->tape_);
    }
}

Outcome Call::adopt_failure_of(const Call& helper) {
    words = helper.words;
    failed_site = helper.failed_site;
    thrown = helper.thrown;
    return helper.outcome_;
}

Outcome Call::run_on_threads(long count, Task task, const void* captures) {
    constexpr long interrupted = -1;
    const int threads = std::min<long>(count, thread_count());
    hire(threads);
    std::atomic<long> next = 0, first_failure = count;
    std::deque<Member> members;
    for (int thread = 0; thread < threads; ++thread) members.emplace_back(*host_, thread == 0, first_failure);
    const auto fail_at = [&](long index) {
        next = count;
        for (long first = first_failure; index < first && !first_failure.compare_exchange_weak(first, index);) continue;
        for (Member& member : members) __atomic_store_n(&member.is_alerted, true, __ATOMIC_SEQ_CST);
    };
    std::vector<long> failed_at(threads, count);
    const auto work = [&](int thread) {
        if (next >= count) return;
        Call& helper = *helpers_[thread];
        Member& member = members[thread];
        const auto body = [&] {
            while ((member.task = next++) < count) task(&helper, member.task, captures);
        };
        const volatile bool* const flag = member.leads && attention != &never_set ? attention : &member.is_alerted;
        if (helper.enter(member, stack_limit_, flag, std::cref(body)) == Outcome::finished || member.is_cancelled) return;
        fail_at(failed_at[thread] = member.leads && helper.outcome_ == Outcome::threw ? interrupted : member.task);
    };
    std::exception_ptr interruption;
    const auto watch = [&](int) {
        try {
            if (attention != &never_set && first_failure != interrupted) host_->attend();
        } catch (const std::exception&) {
            interruption = std::current_exception();
            fail_at(interrupted);
        }
    };
    const Job waiting = job_of(watch);
    run_job(threads, job_of(work), &waiting);
    adopt_memory_of(threads);
    if (interruption) std::rethrow_exception(interruption);
    const auto first = std::min_element(failed_at.begin(), failed_at.end());
    return *first == count ? Outcome::finished : adopt_failure_of(*helpers_[first - failed_at.begin()]);
}

}  // namespace lantern
