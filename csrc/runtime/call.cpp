#include "call.h"

#include "products.h"
#include "shadows.h"
#include "ticker.h"

namespace lantern {
namespace {

// Memory that runs out this deep in the stack is blamed on the recursion.
constexpr long runaway_depth = 1L << 20;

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
    } catch (const std::bad_alloc&) {
        const bool deep = call.stack_.depth_of(__builtin_frame_address(0)) > runaway_depth;
        outcome = deep ? Outcome::too_deep : Outcome::out_of_memory;
    } catch (const std::exception&) {
        call.thrown = std::current_exception();
        outcome = Outcome::threw;
    }
    call.abandon(outcome);
}

template <class T>
void Call::multiply(lt::Context* context, T* out, lt::Strided<T> a, lt::Strided<T> b, bool add) {
    const auto matrix = [](lt::Strided<T> x) { return Matrix<T>{x.data, x.rows, x.columns, x.row_stride, x.column_stride}; };
    serve(context, [&](Call&) { gemm(out, matrix(a), matrix(b), add); });
}

Call::Call() : lt::Context{} {
    pass_stack_mark = [](lt::Context* context) {
        Call& call = *static_cast<Call*>(context);
        if (call.stack_mark == call.stack_.limit_mark()) call.abandon(Outcome::too_deep);
        call.stack_mark = call.stack_.limit_mark();
    };
    attend = [](lt::Context* context) {
        *ticking_flag() = false;
        serve(context, [](Call& call) { call.host_->attend(); });
    };
    allocate = [](lt::Context* context, long bytes, bool zeroed) {
        return serve(context, [=](Call& call) { return call.pool.allocate(bytes, zeroed); });
    };
    destroy = [](lt::Context* context, Block* block) { serve(context, [=](Call& call) { call.pool.destroy(block); }); };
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
        serve(context, [=](Call& call) { call.host_->receive(site, words, is_reference, count); });
    };
    multiply_floats = multiply<float>;
    multiply_doubles = multiply<double>;
}

Outcome Call::run(Entry entry, const Word* inputs, Host& host, long stack_limit, bool attentive) {
    static const bool never = false;
    stack_.reserve(stack_limit);
    stack_mark = stack_.shallow_mark();
    attention = attentive ? ticking_flag() : &never;
    epoch = 0;
    host_ = &host;
    entry_ = entry;
    inputs_ = inputs;
    outcome_ = Outcome::finished;
    stack_.run(
        [](void* opaque) {
            Call* call = static_cast<Call*>(opaque);
            if (!_setjmp(call->exit_)) call->entry_(call, call->inputs_);
        },
        this);
    if (stack_mark != stack_.shallow_mark()) stack_.return_deep_pages();
    return outcome_;
}

}  // namespace lantern
