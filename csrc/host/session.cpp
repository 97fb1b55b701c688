#include "session.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <mutex>
#include <thread>

#include "../boundary/message_queue.h"
#include "../runtime/call.h"
#include "../runtime/lapack.h"
#include "../runtime/products.h"
#include "../runtime/threads.h"
#include "arguments.h"
#include "build.h"
#include "seeding.h"

namespace lantern::host {
namespace {

constexpr long most_threads = 1024;
std::atomic<bool> threads_are_chosen = false;

long setting(const char* name, long otherwise) {
    const char* text = std::getenv(name);
    if (!text || !*text) return otherwise;
    char* end;
    const long number = std::strtol(text, &end, 10);
    if (*end || number <= 0 || number >= 1L << 62)
        reject(std::string(name) + " must be a positive whole number, not " + quoted(text));
    return number;
}

void choose_default_threads() {
    cpu_set_t allowed;
    const long processors =
        sched_getaffinity(0, sizeof allowed, &allowed) ? std::thread::hardware_concurrency() : CPU_COUNT(&allowed);
    set_thread_count(std::clamp(setting("LANTERN_NUM_THREADS", processors), 1L, most_threads));
    threads_are_chosen = true;
}

// For a program on a GPU. The operands are three arrays, the kernel, the length of its result and its settings.
std::string factorised(const std::vector<Value*>& operands) {
    const auto number = [&](int n) { return read_as<long>(operands.at(n)->data); };
    const long width = operands[0]->dtype->bytes, length = number(4);
    std::string results(length * width, 0);
    lapack::run(lt::Kernel(number(3)), width == 8, results.data(), length, operands[0]->data, operands[1]->data, operands[2]->data,
                {number(5), number(6), number(7), number(8), number(9), number(10), number(11), number(12)});
    return results;
}

class Session final : Host {
  public:
    Session(Arena& arena, const Plan& plan, Call& call, Value* arguments, bool supplies_sources)
        : arena_(arena),
          plan_(plan),
          call_(call),
          arguments_(arguments),
          loader_(arena, call.pool, plan, arguments, supplies_sources) {}

    Value* run(Entry entry) {
        const long stack_limit = setting("LANTERN_STACK_LIMIT", 4L << 30);
        const Outcome outcome = call_.run(entry, loader_.words.data(), *this, stack_limit, false);
        std::fflush(stdout);
        if (outcome == Outcome::threw) std::rethrow_exception(call_.thrown);
        if (outcome == Outcome::out_of_memory) throw std::bad_alloc();
        if (outcome == Outcome::failed) {
            throw Failure(LANTERN_RAISED,
                          build_apart(arena_, call_.pool, plan_.handlers[call_.failed_site], call_.words.data())->text);
        }
        if (outcome == Outcome::too_deep) {
            throw Failure(
                LANTERN_OUT_OF_MEMORY,
                "RecursionError: maximum recursion depth exceeded: the call needs more than LANTERN_STACK_LIMIT (" +
                    std::to_string(stack_limit) + " bytes of stack) or more memory than there is");
        }
        if (call_.pool.device) loader_.copy_back();
        Results results(arena_, call_.pool.device, true);
        Builder builder(results, call_.pool, loader_);
        builder.update_arguments();
        for (const auto& message : waiting_.messages()) {
            const Handler& handler = plan_.handlers[message.handler];
            store(handler.action, builder.build(*handler.layout, message.words.data()));
        }
        Value* outputs = arena_.make(Type::dict);
        for (const Key& key : plan_.changed) outputs->set(key, arguments_->find(key));
        outputs->set({"result", ""}, builder.build(*plan_.result, call_.words.data()));
        return outputs;
    }

  private:
    // What a thread has had computed, and is about to fetch.
    struct Computed {
        std::vector<std::string> arrays;
        std::string text;
    };

    void attend() override {}

    void receive(long index, const Word* words, const bool* is_reference, long count, Pool& pool) override {
        const Handler& handler = plan_.handlers[index];
        const Action& action = handler.action;
        if (action.verb == Verb::nothing) return;
        const std::lock_guard lock(mutex_);
        if (handler.slot >= 0) return waiting_.put(handler.slot, index, words, is_reference, count, call_.pool);
        Computed& computed = computed_[std::this_thread::get_id()];
        if (action.verb == Verb::fill) {
            const std::string& bytes = computed.arrays.at(action.index);
            char* const target = read_as<char*>(words + 1);
            if (call_.pool.device) call_.pool.device->upload(target, bytes.data(), bytes.size());
            else std::copy(bytes.begin(), bytes.end(), target);
            return;
        }
        Arena scratch;
        const Value& value = *build_apart(scratch, pool, handler, words);
        if (action.verb == Verb::raise) throw Failure(LANTERN_RAISED, value.text);
        if (action.verb == Verb::print) {
            std::FILE* stream = action.index == 2 ? stderr : stdout;
            std::fwrite(value.text.data(), 1, value.text.size(), stream);
            std::fflush(stream);
        } else if (action.verb == Verb::seed) {
            computed.arrays = seeded_generator(value);
        } else if (action.verb == Verb::lapack) {
            computed.arrays = {factorised(value.items)};
        } else if (action.verb == Verb::provide) {
            computed.arrays.clear();
            for (const Value* array : value.items) computed.arrays.emplace_back(array->data, array->bytes());
        } else if (action.verb == Verb::measure) {
            computed = {{std::string(sizeof(long), 0)}, value.text};
            write_as<long>(computed.arrays[0].data(), value.text.size());
        } else {
            computed.arrays = {std::move(computed.text)};
        }
    }

    // The operands of a message, while the arguments are left alone.
    Value* build_apart(Arena& arena, Pool& pool, const Handler& handler, const Word* words) const {
        Results results(arena, call_.pool.device, false);
        return Builder(results, pool, loader_).build(*handler.layout, words);
    }

    void store(const Action& action, Value* value) {
        Value& target = *loader_.registers[action.index].value;
        if (action.keys.empty()) target.items = value->items;
        else target.set(action.keys[0], value);
    }

    Arena& arena_;
    const Plan& plan_;
    Call& call_;
    Value* arguments_;
    Loader loader_;
    std::mutex mutex_;
    boundary::MessageQueue waiting_;
    std::map<std::thread::id, Computed> computed_;
};

}  // namespace

const Plan& plan_of(const Exported& function) {
    static std::mutex mutex;
    static auto* const plans = new std::map<const Exported*, Plan>;  // never destroyed: a thread may still be running
    const std::lock_guard lock(mutex);
    const auto [entry, is_new] =
        plans->try_emplace(&function, std::string_view(function.plan_start, function.plan_end - function.plan_start));
    if (is_new) configure_blas(function.blas);
    return entry->second;
}

Value* run(const Exported& function, Arena& arena, const std::vector<File>& inputs, bool supplies_sources) {
    const Plan& plan = plan_of(function);
    for (const File& input : inputs) require_known_names(plan, function.outputs, input);
    if (!threads_are_chosen) choose_default_threads();
    thread_local Call call;
    const auto visit = function.device ? std::unique_lock(function.device()) : std::unique_lock<Device>();
    call.pool.device = visit.mutex();
    const std::unique_ptr<Call, void (*)(Call*)> reset(&call, [](Call* ended) { ended->reset(); });
    return Session(arena, plan, call, gather_arguments(arena, plan, inputs), supplies_sources).run(function.entry);
}

lantern_status attempt(const std::function<void()>& action, std::string& message) {
    try {
        message.clear();
        action();
        return LANTERN_OK;
    } catch (const Failure& failure) {
        message = one_line(failure.what());
        return failure.status;
    } catch (const DeviceExhausted& error) {
        message = std::string("MemoryError: ") + error.what();
        return LANTERN_OUT_OF_MEMORY;
    } catch (const std::bad_alloc&) {
        message = "MemoryError: the call needs more memory than this machine has";
        return LANTERN_OUT_OF_MEMORY;
    } catch (const std::exception& error) {
        message = one_line(error.what());
        return LANTERN_RAISED;
    }
}

lantern_status choose_threads(int count) {
    if (count < 1 || count > most_threads) return LANTERN_BAD_INPUT;
    set_thread_count(count);
    threads_are_chosen = true;
    return LANTERN_OK;
}

}  // namespace lantern::host
