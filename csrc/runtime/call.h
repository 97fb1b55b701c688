// Runs a compiled program and gives it the runtime's services.
#pragma once

#include <lantern/abi.h>

#include <csetjmp>
#include <exception>
#include <functional>
#include <memory>
#include <vector>

#include "fiber.h"
#include "pool.h"
#include "shared_products.h"
#include "stack.h"
#include "tape.h"

namespace lantern {

using lt::Word;
using Entry = void (*)(lt::Context*, const Word*);
using Task = void (*)(lt::Context*, long, const void*);

// Whoever makes the call. Its methods may throw, which ends the call.
class Host {
  public:
    virtual void attend() = 0;  // called only on the thread that made the call
    virtual void receive(long site, const Word* words, const bool* is_reference, long count, Pool& pool) = 0;

  protected:
    ~Host() = default;
};

enum class Outcome { finished, failed, too_deep, out_of_memory, threw };

// One call at a time. Its memory stays readable, for the results or the error, until `reset`.
class Call : lt::Context {
  public:
    Call();
    Outcome run(Entry entry, const Word* inputs, Host& host, long stack_limit, bool attentive);
    void reset();

    Pool pool;
    std::vector<Word> words;   // the results, or the operands of the check that failed
    long failed_site = 0;
    std::exception_ptr thrown;

  private:
    template <class Service>
    static auto serve(lt::Context* context, Service service);
    template <class T>
    static void multiply(lt::Context* context, T* out, const lt::Strided<T>& a, const lt::Strided<T>& b, bool add, bool chained,
                         bool shared);
    template <Outcome (Call::*run)(long, Task, const void*)>
    static void run_loop(lt::Context* context, long count, Task task, const void* captures);
    template <class Kernel>
    void run_watched(const Kernel& kernel);
    void attend_to_host();
    void offer_device_services();
    Outcome outcome_of_exception(bool is_deep);
    [[noreturn]] void abandon(Outcome outcome);
    void prepare(Host& host, long stack_limit, const volatile bool* attention, std::function<void()> body);
    void run_body();
    Outcome enter(Host& host, long stack_limit, const volatile bool* attention, std::function<void()> body);
    bool has_gone_deep() const { return stack_mark != stack_.shallow_mark(); }

    // In tasks.cpp and turns.cpp. Of the tasks that fail, the first in order decides the outcome, whichever failed first in time.
    Outcome run_on_threads(long count, Task task, const void* captures);
    Outcome run_in_turns(long count, Task task, const void* captures);
    void hire(int helpers);
    void adopt_memory_of(int helpers);
    Outcome adopt_failure_of(const Call& helper);

    static constexpr bool never_set = false;

    Stack stack_;
    Tape tape_{*this};
    Host* host_ = nullptr;
    std::function<void()> body_;
    long stack_limit_ = 0;
    std::vector<std::unique_ptr<Call>> helpers_;  // one for each thread or fiber of a loop
    Fiber fiber_;
    bool takes_turns_ = false;  // whether it is running on that
    AnyVectorProduct awaited_;  // by the fiber, while it is suspended
    Outcome outcome_ = Outcome::finished;
    std::jmp_buf exit_;
};

}  // namespace lantern
