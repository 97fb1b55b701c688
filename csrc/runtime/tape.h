// Memory for the numbers that a forward pass saves. It is handed out in order, and taken back all at once.
#pragma once

#include <lantern/abi.h>

#include <vector>

namespace lantern {

// Generated code takes from the newest section by itself, through `tape_top` and `tape_end` of its context.
class Tape {
  public:
    explicit Tape(lt::Context& context) : context_(context) {}
    Tape(const Tape&) = delete;
    ~Tape();

    // Starts a section with room for so many bytes.
    void extend(long bytes);
    // Takes back all that was handed out since `tape_top` was the mark. Null stands for the very start.
    void rewind(char* mark);
    // What the other has handed out lasts, from now on, as if this one had just done so.
    void adopt(Tape& other);

  private:
    struct Section {
        char* start;
        long bytes;
    };

    void resume_at(char* top);

    lt::Context& context_;
    std::vector<Section> sections_;
    Section spare_{};  // of the smallest size, so that a brief gradient in a long loop takes no lock
    long bytes_in_use_ = 0;
};

}  // namespace lantern
