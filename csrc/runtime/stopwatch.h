// Times the sections of a program that was compiled for `lantern.profile`.
#pragma once

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

namespace lantern {

// It listens only to the thread that started it, whose time line covers the whole call.
class Stopwatch {
  public:
    static constexpr long no_section = -1;

    explicit Stopwatch(long sections) : seconds_(sections + 1), laps_(sections + 1) {}

    void start() {
        constexpr int rounds = 8, laps = 128;
        for (int round = 0; round < rounds; ++round) {
            const Clock::time_point before = since_ = Clock::now();
            for (int n = 0; n < laps; ++n) switch_to(no_section);
            cost_of_a_lap_ = std::min(cost_of_a_lap_, Seconds(since_ - before).count() / laps);
        }
        outer_ = std::exchange(current_, this);
    }

    // Gives the seconds of each section, less those of reading the clock.
    std::vector<double> stop() {
        current_ = outer_;
        std::vector<double> net;
        for (unsigned long n = 1; n < seconds_.size(); ++n) net.push_back(std::max(seconds_[n] - laps_[n] * cost_of_a_lap_, 0.0));
        return net;
    }

    static void lap(long section) {
        if (current_) current_->switch_to(section);
    }

  private:
    using Clock = std::chrono::steady_clock;
    using Seconds = std::chrono::duration<double>;

    void switch_to(long section) {
        const Clock::time_point now = Clock::now();
        seconds_[running_] += Seconds(now - std::exchange(since_, now)).count();
        ++laps_[running_];
        running_ = section - no_section;
    }

    inline static thread_local Stopwatch* current_ = nullptr;

    std::vector<double> seconds_;
    std::vector<long> laps_;
    long running_ = 0;
    double cost_of_a_lap_ = 1;
    Clock::time_point since_;
    Stopwatch* outer_ = nullptr;
};

}  // namespace lantern
