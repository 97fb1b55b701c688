// Rules out most of a function's versions by looking at the few inputs in which they differ.
#pragma once

#include <bitset>

#include "load.h"

namespace lantern {

constexpr std::size_t most_versions = 256;
using VersionSet = std::bitset<most_versions>;

class VersionIndex {
  public:
    struct Guards {
        const std::vector<Step>* steps;  // they must outlive the index
        bool runs_on_gpu;
    };

    explicit VersionIndex(const std::vector<Guards>& versions);

    // All the versions whose guards may hold. `recall` is as in `Loader`.
    VersionSet candidates(py::handle given, py::handle recall) const;

  private:
    // One property of one input, and the versions that each value of it leaves.
    struct Probe {
        std::vector<const Step*> route;  // from the arguments or from a constant
        long property;
        std::unordered_map<long, VersionSet> by_value;
        VersionSet indifferent;
    };

    std::vector<Probe> probes_;
};

}  // namespace lantern
