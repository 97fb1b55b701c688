#include "call.h"

#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <thread>

#include "chain_rule.h"
#include "kernels.h"
#include "products.h"
#include "shadows.h"
#include "threads.h"
#include "ticker.h"
#include "watch.h"

namespace lantern {
namespace {

// Memory that runs out this deep in the stack is blamed on the recursion.
constexpr long runaway_depth = 1L << 20;
constexpr long slow_to_fill_bytes = 1L << 24;
constexpr double brief_product = 1 << 24;  // multiplications
const bool never = false;

// A part of a split loop asks nothing of its context but whether to stop.
void run_part(lt::Part part, long first, long length, const void* captures) {
    struct Stoppable : lt::Context {
        std::jmp_buf exit;
    } context;
    context.attention = Watch::current->flag();
    context.attend = [](lt::Context* own) {
        if (is_interrupted()) _longjmp(static_cast<Stoppable*>(own)->exit, 1);
    };
    if (!_setjmp(context.exit)) part(&context, first, length, captures);
}

}  // namespace

// Unwinding millions of frames would be too slow, and they hold nothing that the pool does not.
void Call::abandon(Outcome outcome) {
    outcome_ = outcome;
    _longjmp(exit_, 1);
}

// No exception may pass into generated code.
template <class Service>
auto Call::serve(lt::Context* context, Service service) {
    Call& call = *static_cast<Call*>(context);
    Outcome outcome;
    try {
        return service(call);
    } catch (const std::exception&) {
        outcome = call.outcome_of_exception(call.stack_.depth_of(__builtin_frame_address(0)) > runaway_depth);
    }
    call.abandon(outcome);
}

Outcome Call::outcome_of_exception(bool is_deep) {
    try {
        throw;
    } catch (FailedCheck& check) {
        failed_site = check.site;
        words = std::move(check.operands);
        return Outcome::failed;
    } catch (const DeviceExhausted&) {
    } catch (const std::bad_alloc&) {
        return is_deep ? Outcome::too_deep : Outcome::out_of_memory;
    } catch (const std::exception&) {
    }
    thrown = std::current_exception();
    return Outcome::threw;
}

void Call::attend_to_host() {
    if (attention == ticking_flag()) set_flag(ticking_flag(), false);
    host_->attend();
}

template <class Kernel>
void Call::run_watched(const Kernel& kernel) {
    Watch watch(attention, [this] { attend_to_host(); });
    kernel();
    watch.throw_if_interrupted();
}

template <class T>
void Call::multiply(lt::Context* context, T* out, const lt::Strided<T>& a, const lt::Strided<T>& b, bool add, bool chained) {
    const auto matrix = [](lt::Strided<T> x) { return Matrix<T>{x.data, x.rows, x.columns, x.row_stride, x.column_stride}; };
    const auto product = [&] { (chained ? chain_gemm<T> : gemm<T>)(out, matrix(a), matrix(b), add); };
    serve(context, [&](Call& call) { double(a.rows) * a.columns * b.columns < brief_product ? product() : call.run_watched(product); });
}

Call::Call() : lt::Context{} {
    pass_stack_mark = [](lt::Context* context) {
        Call& call = *static_cast<Call*>(context);
        if (call.stack_mark == call.stack_.limit_mark()) call.abandon(Outcome::too_deep);
        call.stack_mark = call.stack_.limit_mark();
    };
    attend = [](lt::Context* context) { serve(context, [](Call& call) { call.attend_to_host(); }); };
    allocate = [](lt::Context* context, long bytes, bool zeroed) {
        // A cheap loop does not look for Ctrl-C itself, but it takes a while to fill an array like this.
        if (bytes >= slow_to_fill_bytes && is_set(context->attention)) context->attend(context);
        if (Block* block = static_cast<Call*>(context)->pool.reuse(bytes, zeroed)) return block;
        return serve(context, [=](Call& call) { return call.pool.allocate(bytes, zeroed); });
    };
    destroy = [](lt::Context* context, Block* block) {
        if (!static_cast<Call*>(context)->pool.keep_for_reuse(block)) serve(context, [=](Call& call) { call.pool.destroy(block); });
    };
    extend_tape = [](lt::Context* context, long bytes) { serve(context, [=](Call& call) { call.tape_.extend(bytes); }); };
    rewind_tape = [](lt::Context* context, long mark) { static_cast<Call*>(context)->tape_.rewind(reinterpret_cast<char*>(mark)); };
    shadow = [](lt::Context* context, Block* block, long epoch, int level, long* offset) {
        Block* keeper = shadow_keeper(block, level);
        Block* found = serve(context, [=](Call& call) { return ensure_shadow(call.pool, keeper, epoch, level); });
        ++found->references;
        *offset = reinterpret_cast<long>(found->base) - reinterpret_cast<long>(keeper->base);
        return found;
    };
    fork = [](lt::Context* context, Block* origin, char* base, long bytes, int level) {
        return serve(context, [=](Call& call) { return fork_block(call.pool, origin, base, bytes, level); });
    };
    snapshot = [](lt::Context* context, Block* root) {
        return serve(context, [=](Call& call) { return snapshot_tables(call.pool, root); });
    };
    finish = [](lt::Context* context, const Word* words, long count) {
        serve(context, [=](Call& call) { call.words.assign(words, words + count); });
    };
    fail = [](lt::Context* context, long site, const Word* words, long count) {
        context->finish(context, words, count);
        static_cast<Call*>(context)->failed_site = site;
        static_cast<Call*>(context)->abandon(Outcome::failed);
    };
    send = [](lt::Context* context, long site, const Word* words, const bool* is_reference, long count) {
        context->confirm(context);
        serve(context, [=](Call& call) { call.host_->receive(site, words, is_reference, count, call.pool); });
    };
    parallel = [](lt::Context* context, long count, Task task, const void* captures) {
        if (count <= 0) return;
        if (count == 1) return task(context, 0, captures);
        const Outcome outcome = serve(context, [=](Call& call) { return call.run_tasks(count, task, captures); });
        if (outcome != Outcome::finished) static_cast<Call*>(context)->abandon(outcome);
    };
    split = [](lt::Context* context, long count, lt::Part part, const void* captures) {
        const auto run = [=](long first, long length) { run_part(part, first, length, captures); };
        serve(context, [&](Call& call) { call.run_watched([&] { share_range(count, count < 1024 ? 1 : 64, run); }); });
    };
    tuned_kernel = [](lt::Context* context, lt::Kernel kernel, bool is_double, const Word* operands) {
        serve(context, [=](Call& call) { call.run_watched([=] { run_kernel(kernel, is_double, operands); }); });
    };
    multiply_floats = multiply<float>;
    multiply_doubles = multiply<double>;
    offer_device_services();
}

void Call::offer_device_services() {
    using lt::device::Command;
    allocate_on_device = [](lt::Context* context, long bytes) {
        return serve(context, [=](Call& call) { return call.pool.allocate_on_device(bytes, false); });
    };
    zeros_on_device = [](lt::Context* context, long bytes) -> void* {
        return serve(context, [=](Call& call) { return call.pool.device->zeros(bytes); });
    };
    enqueue = [](lt::Context* context, const Command& command, const Word* operands, long count) {
        serve(context, [&](Call& call) { call.pool.device->enqueue(command, operands, count); });
    };
    measure = [](lt::Context* context, const Command& command, const Word* operands, long count) {
        return serve(context, [&](Call& call) { return call.pool.device->measure(command, operands, count); });
    };
    fetch = [](lt::Context* context, void* to, const void* from, long bytes) {
        serve(context, [=](Call& call) { call.pool.device->download(to, static_cast<const char*>(from), bytes); });
    };
    confirm = [](lt::Context* context) {
        serve(context, [](Call& call) {
            if (call.pool.device && call.pool.device->may_fail()) call.pool.device->wait();
        });
    };
}

Outcome Call::run(Entry entry, const Word* inputs, Host& host, long stack_limit, bool attentive) {
    epoch = 0;
    const std::pair start(entry, inputs);
    const Outcome outcome =
        enter(host, stack_limit, attentive ? ticking_flag() : &never, [this, &start] { start.first(this, start.second); });
    // The device's work was queued before whatever ended the call, so a failure there comes first.
    try {
        if (pool.device) pool.device->wait();
    } catch (const std::exception&) {
        return outcome_of_exception(false);
    }
    return outcome;
}

Outcome Call::enter(Host& host, long stack_limit, const volatile bool* flag, std::function<void()> body) {
    stack_.reserve(stack_limit_ = stack_limit);
    stack_mark = stack_.shallow_mark();
    attention = flag;
    host_ = &host;
    body_ = std::move(body);
    outcome_ = Outcome::finished;
    stack_.run(
        [](void* opaque) {
            Call* call = static_cast<Call*>(opaque);
            if (!_setjmp(call->exit_)) call->body_();
        },
        this);
    if (stack_mark != stack_.shallow_mark()) stack_.return_deep_pages();
    return outcome_;
}

// Of the tasks that fail, the first in order decides the outcome, whichever failed first in time.
Outcome Call::run_tasks(long count, Task task, const void* captures) {
    struct Team final : Host {
        Host& caller;
        std::thread::id home = std::this_thread::get_id();
        volatile bool cancelled = false;

        explicit Team(Host& host) : caller(host) {}
        void attend() override {
            if (std::this_thread::get_id() != home) throw std::runtime_error("cancelled");
            caller.attend();
        }
        void receive(long site, const Word* words, const bool* is_reference, long length, Pool& pool) override {
            caller.receive(site, words, is_reference, length, pool);
        }
    } team(*host_);

    const int threads = std::min<long>(count, thread_count());
    while (static_cast<int>(helpers_.size()) < threads) helpers_.push_back(std::make_unique<Call>());
    for (int thread = 0; thread < threads; ++thread) {
        helpers_[thread]->stack_.reserve(stack_limit_);
        helpers_[thread]->pool.borrow_from(pool);
    }
    std::vector<long> failed_at(threads, count);
    std::atomic<long> next = 0;
    const auto work = [&](int thread) {
        if (next >= count) return;
        Call& helper = *helpers_[thread];
        long index = 0;
        const auto body = [&] {
            while ((index = next++) < count) task(&helper, index, captures);
        };
        if (helper.enter(team, stack_limit_, thread ? &team.cancelled : attention, std::cref(body)) == Outcome::finished) return;
        next = count;
        const bool interrupted = thread == 0 && helper.outcome_ == Outcome::threw;
        failed_at[thread] = interrupted ? -1 : index;
        if (interrupted) set_flag(&team.cancelled);
    };
    std::exception_ptr interruption;
    const auto watch = [&](int) {
        try {
            if (attention != &never && !is_set(&team.cancelled)) host_->attend();
        } catch (const std::exception&) {
            interruption = std::current_exception();
            set_flag(&team.cancelled);
        }
    };
    const Job waiting = job_of(watch);
    run_job(threads, job_of(work), &waiting);
    for (int thread = 0; thread < threads; ++thread) {  // what the tasks have saved outlives them
        pool.adopt(helpers_[thread]->pool);
        tape_.adopt(helpers_[thread]->tape_);
    }
    if (interruption) std::rethrow_exception(interruption);
    const auto first = std::min_element(failed_at.begin(), failed_at.end());
    if (first == failed_at.end() || *first == count) return Outcome::finished;
    const Call& culprit = *helpers_[first - failed_at.begin()];
    words = culprit.words;
    failed_site = culprit.failed_site;
    thrown = culprit.thrown;
    return culprit.outcome_;
}

void Call::reset() {
    thrown = nullptr;
    pool.reset();
    tape_.rewind(nullptr);
    for (const auto& helper : helpers_) helper->reset();
}

}  // namespace lantern
