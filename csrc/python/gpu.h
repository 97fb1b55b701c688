// A GPU as calls from Python see it: CuPy's arrays and streams.
#pragma once

#include <mutex>

#include "layout.h"

namespace lantern {

struct Gpu {
    Device* device;
    long ordinal;
    py::object array_type;
    py::object make_array;      // (owner, start, bytes, offset, dtype, shape, strides in bytes)
    py::object current_stream;  // gives the handle of the stream on which the caller's arrays become ready

    // False unless it is an aligned array on this device.
    bool read_facts(py::handle object, ArrayFacts& facts) const;
    // CuPy's view of an array that lies in a block that `owner` keeps alive.
    py::object view(const Layout& layout, const ArrayWords& array, const Block* block, py::handle owner) const;
    // Takes a block's memory out of the call's pool. It lives as long as the result does.
    py::object take_over(Pool& pool, Block* block) const;
};

// Holds the device for one call, and has it follow the caller's stream.
class Visit {
  public:
    Visit(const Gpu& gpu, Pool& pool);

  private:
    std::unique_lock<Device> lock_;
};

}  // namespace lantern
