// Runs a compiled program and gives it the runtime's services.
#pragma once

#include <lantern/abi.h>

#include <csetjmp>
#include <exception>
#include <vector>

#include "pool.h"
#include "stack.h"

namespace lantern {

using lt::Word;
using Entry = void (*)(lt::Context*, const Word*);

// Whoever makes the call. Its methods may throw, which ends the call.
class Host {
  public:
    virtual void attend() = 0;
    virtual void receive(long site, const Word* words, const bool* is_reference, long count) = 0;

  protected:
    ~Host() = default;
};

enum class Outcome { finished, failed, too_deep, out_of_memory, threw };

// One call at a time. Its memory stays readable, for the results or the error, until `pool.reset()`.
class Call : lt::Context {
  public:
    Call();
    Outcome run(Entry entry, const Word* inputs, Host& host, long stack_limit, bool attentive);

    Pool pool;
    std::vector<Word> words;   // the results, or the operands of the check that failed
    long failed_site = 0;
    std::exception_ptr thrown;

  private:
    template <class Service>
    static auto serve(lt::Context* context, Service service);
    template <class T>
    static void multiply(lt::Context* context, T* out, lt::Strided<T> a, lt::Strided<T> b, bool add);
    [[noreturn]] void abandon(Outcome outcome);

    Stack stack_;
    Host* host_ = nullptr;
    Entry entry_ = nullptr;
    const Word* inputs_ = nullptr;
    Outcome outcome_ = Outcome::finished;
    std::jmp_buf exit_;
};

}  // namespace lantern
