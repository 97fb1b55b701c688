#include "tape.h"

#include <algorithm>
#include <utility>

#include "large_blocks.h"

namespace lantern {
namespace {

constexpr long smallest_section = 1L << 17, largest_usual_section = 1L << 24;
// A table is known by the address that its header would have. The gap also keeps a mark out of the section before.
constexpr long gap = sizeof(lt::Block);

}  // namespace

Tape::~Tape() {
    rewind(nullptr);
    if (spare_.start) return_large_block(spare_.start, spare_.bytes);
}

void Tape::extend(long bytes) {
    if (bytes < 0 || bytes > memory_limit() - bytes_in_use_) throw Exhausted();
    const long size = std::max(bytes + gap, std::clamp(bytes_in_use_, smallest_section, largest_usual_section));
    sections_.reserve(sections_.size() + 1);
    long dirty;
    sections_.push_back(size == spare_.bytes ? std::exchange(spare_, {}) : Section{static_cast<char*>(take_large_block(size, dirty)), size});
    bytes_in_use_ += size;
    resume_at(sections_.back().start + gap);
}

void Tape::rewind(char* mark) {
    for (; !sections_.empty(); sections_.pop_back()) {
        const Section last = sections_.back();
        if (last.start < mark && mark <= last.start + last.bytes) break;
        bytes_in_use_ -= last.bytes;
        if (last.bytes == smallest_section && !spare_.start) spare_ = last;
        else return_large_block(last.start, last.bytes);
    }
    resume_at(mark);
}

void Tape::adopt(Tape& other) {
    if (other.sections_.empty()) return;
    sections_.insert(sections_.end(), other.sections_.begin(), other.sections_.end());
    bytes_in_use_ += std::exchange(other.bytes_in_use_, 0);
    resume_at(other.context_.tape_top);
    other.sections_.clear();
    other.resume_at(nullptr);
}

void Tape::resume_at(char* top) {
    context_.tape_top = top;
    context_.tape_end = top ? sections_.back().start + sections_.back().bytes : nullptr;
}

}  // namespace lantern
