// The large stack that compiled code runs on. It is reserved whole, and its pages are committed as they are touched.
#pragma once

namespace lantern {

class Stack {
  public:
    Stack() = default;
    Stack(const Stack&) = delete;
    ~Stack();

    void reserve(long limit);
    void run(void (*function)(void*), void* argument);

    char* bottom() const { return bottom_; }
    char* top() const { return top_; }
    // A call that stays above this keeps its pages for the next one.
    const char* shallow_mark() const;
    const char* limit_mark() const { return top_ - limit_; }
    long depth_of(const void* address) const { return top_ - static_cast<const char*>(address); }
    void return_deep_pages();

  private:
    char *bottom_ = nullptr, *top_ = nullptr;
    long limit_ = 0;
};

}  // namespace lantern
