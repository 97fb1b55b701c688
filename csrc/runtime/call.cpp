#include "call.h"

#include <stdexcept>

#include "chain_rule.h"
#include "kernels.h"
#include "products.h"
#include "shadows.h"
#include "stopwatch.h"
#include "threads.h"
#include "ticker.h"
#include "watch.h"

namespace lantern {
namespace {

// Memory that runs out this deep in the stack is blamed on the recursion.
constexpr long runaway_depth = 1L << 20;
constexpr long slow_to_fill_bytes = 1L << 24;
constexpr long fewest_sharers = 4;  // of a product, that repay packing its matrix
constexpr double brief_product = 1 << 24;  // multiplications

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
void Call::multiply(lt::Context* context, T* out, const lt::Strided<T>& a, const lt::Strided<T>& b, bool add, bool chained,
                    bool shared) {
    const auto matrix = [](lt::Strided<T> x) { return Matrix<T>{x.data, x.rows, x.columns, x.row_stride, x.column_stride}; };
    if (Call& call = *static_cast<Call*>(context); shared && call.takes_turns_ && a.rows > 0 && a.columns > 0) {
        call.awaited_ = VectorProduct<T>{out, matrix(a), matrix(b), chained};
        return call.fiber_.suspend();
    }
    const auto product = [&] { (chained ? chain_gemm<T> : gemm<T>)(out, matrix(a), matrix(b), add); };
    serve(context, [&](Call& call) { double(a.rows) * a.columns * b.columns < brief_product ? product() : call.run_watched(product); });
}

template <Outcome (Call::*run)(long, Task, const void*)>
void Call::run_loop(lt::Context* context, long count, Task task, const void* captures) {
    if (count <= 0) return;
    const Outcome outcome = serve(context, [=](Call& call) { return (call.*run)(count, task, captures); });
    if (outcome != Outcome::finished) static_cast<Call*>(context)->abandon(outcome);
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
        if (count == 1) task(context, 0, captures);
        else run_loop<&Call::run_on_threads>(context, count, task, captures);
    };
    in_turns = [](lt::Context* context, long count, Task task, const void* captures) {
        if (count >= fewest_sharers) return run_loop<&Call::run_in_turns>(context, count, task, captures);
        for (long index = 0; index < count; ++index) task(context, index, captures);
    };
    split = [](lt::Context* context, long count, lt::Part part, const void* captures) {
        const auto run = [=](long first, long length) { run_part(part, first, length, captures); };
        serve(context, [&](Call& call) { call.run_watched([&] { share_range(count, count < 1024 ? 1 : 64, run); }); });
    };
    tuned_kernel = [](lt::Context* context, lt::Kernel kernel, bool is_double, const Word* operands) {
        serve(context, [=](Call& call) { call.run_watched([=] { run_kernel(kernel, is_double, operands); }); });
    };
    lap = [](lt::Context*, long section) { Stopwatch::lap(section); };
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
        enter(host, stack_limit, attentive ? ticking_flag() : &never_set, [this, &start] { start.first(this, start.second); });
    // The device's work was queued before whatever ended the call, so a failure there comes first.
    try {
        if (pool.device) pool.device->wait();
    } catch (const std::exception&) {
        return outcome_of_exception(false);
    }
    return outcome;
}

void Call::prepare(Host& host, long stack_limit, const volatile bool* flag, std::function<void()> body) {
    stack_.reserve(stack_limit_ = stack_limit);
    stack_mark = stack_.shallow_mark();
    attention = flag;
    host_ = &host;
    body_ = std::move(body);
    takes_turns_ = false;
    outcome_ = Outcome::finished;
}

void Call::run_body() {
    if (!_setjmp(exit_)) body_();
}

Outcome Call::enter(Host& host, long stack_limit, const volatile bool* flag, std::function<void()> body) {
    prepare(host, stack_limit, flag, std::move(body));
    stack_.run([](void* call) { static_cast<Call*>(call)->run_body(); }, this);
    if (has_gone_deep()) stack_.return_deep_pages();
    return outcome_;
}

void Call::reset() {
    thrown = nullptr;
    pool.reset();
    tape_.rewind(nullptr);
    for (const auto& helper : helpers_) helper->reset();
}

}  // namespace lantern
