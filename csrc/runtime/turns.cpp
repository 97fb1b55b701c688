// Runs the tasks of a loop in turns on fibers, so that they share their matrix products.
#include <algorithm>

#include "call.h"

namespace lantern {
namespace {

constexpr long most_fibers = 16;
constexpr long most_bytes_of_a_sharer = 64 << 20;
constexpr long rounds_between_favours = 1024;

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
