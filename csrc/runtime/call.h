// Runs a compiled program and gives it the runtime's services.
#pragma once

#include <lantern/abi.h>

#include <csetjmp>
#include <exception>
#include <functional>
#include <memory>
#include <vector>

#include "pool.h"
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
    static void multiply(lt::Context* context, T* out, const lt::Strided<T>& a, const lt::Strided<T>& b, bool add, bool chained);
    template <class Kernel>
    void run_watched(const Kernel& kernel);
    void attend_to_host();
    void offer_device_services();
    Outcome outcome_of_exception(bool is_deep);
    [[noreturn]] void abandon(Outcome outcome);
    Outcome enter(Host& host, long stack_limit, const volatile bool* attention, std::function<void()> body);
    Outcome run_tasks(long count, Task task, const void* captures);

    Stack stack_;
    Tape tape_{*this};
    Host* host_ = nullptr;
    std::function<void()> body_;
    long stack_limit_ = 0;
    std::vector<std::unique_ptr<Call>> helpers_;  // one for each thread of a parallel loop
    Outcome outcome_ = Outcome::finished;
    std::jmp_buf exit_;
};

}  // namespace lantern
