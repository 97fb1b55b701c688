#include "fiber.h"

#include <algorithm>
#include <cstdlib>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#elif defined(__SANITIZE_THREAD__)
#include <sanitizer/tsan_interface.h>
#endif

// Saves the registers that a callee must keep, and takes up the other stack, where `argument` is in the register of a
// first argument. The C library's `swapcontext` would make a system call each time.
extern "C" void lantern_switch_stacks(void* argument, void** own_top, void* other_top);

#if defined(__x86_64__)
constexpr int saved_words = 8, resumes_at = 6;  // a function starts with a return address on its stack
asm(R"(
    .pushsection .text
    .globl lantern_switch_stacks
    .hidden lantern_switch_stacks
    .type lantern_switch_stacks, @function
lantern_switch_stacks:
    .irp register, rbp, rbx, r12, r13, r14, r15
    push %\register
    .endr
    mov %rsp, (%rsi)
    mov %rdx, %rsp
    .irp register, r15, r14, r13, r12, rbx, rbp
    pop %\register
    .endr
    ret
    .popsection
)");
#else
constexpr int saved_words = 20, resumes_at = 1;
asm(R"(
    .pushsection .text
    .globl lantern_switch_stacks
    .hidden lantern_switch_stacks
    .type lantern_switch_stacks, %function
    .macro lantern_each_pair move
    \move x29, x30, [sp, 0]
    \move x19, x20, [sp, 16]
    \move x21, x22, [sp, 32]
    \move x23, x24, [sp, 48]
    \move x25, x26, [sp, 64]
    \move x27, x28, [sp, 80]
    \move d8, d9, [sp, 96]
    \move d10, d11, [sp, 112]
    \move d12, d13, [sp, 128]
    \move d14, d15, [sp, 144]
    .endm
lantern_switch_stacks:
    sub sp, sp, 160
    lantern_each_pair stp
    mov x9, sp
    str x9, [x1]
    mov sp, x2
    lantern_each_pair ldp
    add sp, sp, 160
    ret
    .purgem lantern_each_pair
    .popsection
)");
#endif

namespace lantern {

void Fiber::prepare(Stack& stack, std::function<void()> body) {
    body_ = std::move(body);
    stack_ = &stack;
    has_ended_ = false;
    void** const saved = reinterpret_cast<void**>(stack.top()) - saved_words;
    std::fill_n(saved, saved_words, nullptr);
    saved[resumes_at] = reinterpret_cast<void*>(&begin);
    own_top_ = saved;
#if defined(__SANITIZE_THREAD__)
    own_state_ = __tsan_create_fiber(0);
#endif
}

void Fiber::begin(Fiber* fiber) {
    fiber->arrive();
    fiber->body_();
    fiber->leave(true);
    std::abort();
}

bool Fiber::resume() {
#if defined(__SANITIZE_ADDRESS__)
    __sanitizer_start_switch_fiber(&resumer_state_, stack_->bottom(), stack_->top() - stack_->bottom());
#elif defined(__SANITIZE_THREAD__)
    resumer_state_ = __tsan_get_current_fiber();
    __tsan_switch_to_fiber(own_state_, 0);
#endif
    lantern_switch_stacks(this, &resumer_top_, own_top_);
#if defined(__SANITIZE_ADDRESS__)
    __sanitizer_finish_switch_fiber(resumer_state_, nullptr, nullptr);
#endif
    return !has_ended_;
}

void Fiber::suspend() {
    leave(false);
    arrive();
}

void Fiber::discard() {
#if defined(__SANITIZE_ADDRESS__)
    __asan_unpoison_memory_region(own_top_, stack_->top() - static_cast<char*>(own_top_));
    own_state_ = nullptr;
#elif defined(__SANITIZE_THREAD__)
    __tsan_destroy_fiber(own_state_);
#endif
}

void Fiber::arrive() {
#if defined(__SANITIZE_ADDRESS__)
    __sanitizer_finish_switch_fiber(own_state_, &resumer_bottom_, &resumer_size_);
#endif
}

void Fiber::leave(bool for_good) {
    has_ended_ = for_good;
#if defined(__SANITIZE_ADDRESS__)
    __sanitizer_start_switch_fiber(for_good ? nullptr : &own_state_, resumer_bottom_, resumer_size_);
#elif defined(__SANITIZE_THREAD__)
    __tsan_switch_to_fiber(resumer_state_, 0);
#endif
    lantern_switch_stacks(this, &own_top_, resumer_top_);
}

}  // namespace lantern
