// A function that runs on a stack of its own, and can be left and taken up again by the thread that started it.
#pragma once

#include <functional>

#include "stack.h"

namespace lantern {

class Fiber {
  public:
    Fiber() = default;
    Fiber(const Fiber&) = delete;

    // A fiber that is never resumed is not unwound, so `body` must own nothing while it is suspended.
    void prepare(Stack& stack, std::function<void()> body);
    // Runs it until it suspends itself or ends. Returns whether it is still to end.
    bool resume();
    void suspend();
    // For one that has been prepared, and will not run again.
    void discard();

  private:
    [[noreturn]] static void begin(Fiber* fiber);
    void arrive();
    void leave(bool for_good);

    std::function<void()> body_;
    Stack* stack_ = nullptr;
    void *own_top_ = nullptr, *resumer_top_ = nullptr;
    bool has_ended_ = false;

    // What the sanitizers need to follow the switches.
    [[maybe_unused]] const void* resumer_bottom_ = nullptr;
    [[maybe_unused]] std::size_t resumer_size_ = 0;
    [[maybe_unused]] void *own_state_ = nullptr, *resumer_state_ = nullptr;
};

}  // namespace lantern
