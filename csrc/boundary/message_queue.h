// The messages that wait for the end of a call: the last of each slot, in the order in which the slots were first used.
#pragma once

#include "../runtime/pool.h"
#include "words.h"

namespace lantern::boundary {

class MessageQueue {
  public:
    struct Message {
        long handler;
        std::vector<Word> words;
        std::vector<Block*> held;
    };

    void put(long slot, long handler, const Word* words, const bool* is_reference, long word_count, Pool& pool) {
        if (slot >= static_cast<long>(positions_.size())) positions_.resize(slot + 1, -1);
        if (positions_[slot] < 0) {
            positions_[slot] = messages_.size();
            messages_.emplace_back();
        }
        Message& message = messages_[positions_[slot]];
        // The sender still holds what it sends, so releasing first cannot free any of it.
        for (Block* block : message.held) pool.release(block);
        message.held.clear();
        message.handler = handler;
        message.words.assign(words, words + word_count);
        for (long n = 0; n < word_count; ++n) {
            if (is_reference[n] && words[n]) count(message.held.emplace_back(read_as<Block*>(words + n)), 1);
        }
    }

    const std::vector<Message>& messages() const { return messages_; }

    // The blocks go with their pool.
    void clear() {
        messages_.clear();
        positions_.clear();
    }

  private:
    std::vector<Message> messages_;
    std::vector<long> positions_;  // in `messages_`, by slot, or -1
};

}  // namespace lantern::boundary
