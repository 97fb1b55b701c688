// Runs the tasks of a loop, each in a helper of the call: side by side on threads, or in turns on fibers.
#include <algorithm>
#include <atomic>
#include <deque>
#include <stdexcept>

#include "call.h"
#include "threads.h"
#include "ticker.h"

namespace lantern {
namespace {

constexpr long most_fibers = 16;
constexpr long most_bytes_of_a_sharer = 64 << 20;
constexpr long rounds_between_favours = 1024;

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

struct Turn {
    Call* helper;
    const AnyVectorProduct* awaited;
    long task = 0;
    bool is_large = false;
};

// Takes out those that wait for the matrix that is most in demand. But a large task goes on alone, so that the memory of
// many does not add up, and now and then the earliest is served, since it might fail where later ones never end.
void choose(std::vector<Turn*>& waiting, std::vector<Turn*>& chosen, long round) {
    std::sort(waiting.begin(), waiting.end(), [](const Turn* a, const Turn* b) { return a->task < b->task; });
    const bool favours_earliest = round % rounds_between_favours == 0;
    const auto large = std::find_if(waiting.begin(), waiting.end(), [](const Turn* turn) { return turn->is_large; });
    if (large != waiting.end()) {
        chosen = {favours_earliest ? waiting[0] : *large};
    } else {
        std::vector<Turn*> company;
        for (const Turn* turn : waiting) {
            if (std::count(chosen.begin(), chosen.end(), turn) || (favours_earliest && !chosen.empty())) continue;
            company.clear();
            const auto shares = [=](const Turn* other) { return have_one_matrix(*turn->awaited, *other->awaited); };
            std::copy_if(waiting.begin(), waiting.end(), std::back_inserter(company), shares);
            if (company.size() > chosen.size()) chosen = company;
        }
    }
    for (const Turn* turn : chosen) waiting.erase(std::find(waiting.begin(), waiting.end(), turn));
}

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

// Each fiber runs until it needs a shared product. Then the matrix that most of them wait for is applied to all their
// vectors, and those go on. Nothing but the tasks themselves decides that order, so their sums repeat exactly.
Outcome Call::run_in_turns(long count, Task task, const void* captures) {
    const int fibers = std::min(count, most_fibers);
    hire(fibers);
    long next = 0, first_failure = count;
    const Call* culprit = nullptr;
    Turn turns[most_fibers];
    std::vector<Turn*> waiting, ready;
    std::vector<const AnyVectorProduct*> batch;
    waiting.reserve(fibers), ready.reserve(fibers), batch.reserve(fibers);
    for (int n = 0; n < fibers; ++n) {
        Turn* const turn = ready.emplace_back(&(turns[n] = {helpers_[n].get(), &helpers_[n]->awaited_}));
        turn->helper->prepare(*host_, stack_limit_, attention, [=, &next] {
            while ((turn->task = next++) < count) task(turn->helper, turn->task, captures);
        });
        turn->helper->takes_turns_ = true;
        turn->helper->fiber_.prepare(turn->helper->stack_, [turn] { turn->helper->run_body(); });
    }
    const auto is_moot = [&](const Turn* turn) { return turn->task > first_failure; };
    const auto take_turn = [&](Turn* turn) {
        Call& helper = *turn->helper;
        if (helper.fiber_.resume()) {
            turn->is_large = helper.has_gone_deep() || helper.pool.bytes_in_large_blocks() > most_bytes_of_a_sharer;
            return waiting.push_back(turn);
        }
        if (helper.outcome_ == Outcome::finished) return;
        first_failure = helper.outcome_ == Outcome::threw ? -1 : turn->task;
        culprit = &helper;
        next = count;
    };
    std::exception_ptr failure;
    try {
        SharedProducts products(pool);
        for (long round = 1;; ++round) {
            for (Turn* turn : ready) {
                if (!is_moot(turn)) take_turn(turn);
            }
            ready.clear(), batch.clear();
            waiting.erase(std::remove_if(waiting.begin(), waiting.end(), is_moot), waiting.end());
            if (waiting.empty()) break;
            choose(waiting, ready, round);
            for (const Turn* turn : ready) batch.push_back(turn->awaited);
            products.multiply(batch);
        }
    } catch (const std::exception&) {
        failure = std::current_exception();
    }
    for (int n = 0; n < fibers; ++n) {
        helpers_[n]->fiber_.discard();
        if (helpers_[n]->has_gone_deep()) helpers_[n]->stack_.return_deep_pages();
    }
    adopt_memory_of(fibers);
    if (failure) std::rethrow_exception(failure);
    return culprit ? adopt_failure_of(*culprit) : Outcome::finished;
}

}  // namespace lantern
