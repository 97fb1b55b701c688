// The compiled versions of one function, and the path of a call through them.
#pragma once

#include <string>

#include "gpu.h"
#include "version_index.h"

namespace lantern {

struct Version {
    Entry entry;
    std::vector<Step> steps;
    std::vector<HeapClass> classes;
    long input_words;
    std::shared_ptr<Layout> result;
    std::vector<Handler> handlers;
    long stack_limit;
    bool inputs_overlap;
    bool is_brief;  // too short to be worth releasing the GIL for
    std::shared_ptr<Gpu> gpu;  // null for the CPU
    py::object notes;          // what Python keeps about it
    unsigned long last_used = 0;
    bool has_met_nan = false;  // in an optimistic derivative. That call changed nothing, and no later one runs it
};

Entry load_entry(const std::string& library_path);

enum class Miss { none_fits, inputs_overlap, met_nan };

class Dispatcher {
  public:
    // With `most_versions` already there, it takes the place of the one that was used longest ago.
    void add(std::shared_ptr<Version> version);
    // The result of the newest version that fits, or a `Miss`.
    py::object call(py::handle given);
    // The same, as if the arguments and globals were what `Loader::recall` makes of them.
    py::object call_recalling(py::handle recall, py::handle given);

    // All that a call would depend on, or a `Miss`: each fetch as (how, from, key, found, guard), and the records
    // and arrays.
    py::object inspect(py::handle given);

    // The notes of the version that a call would run, or a `Miss`.
    py::object find(py::handle recall, py::handle given);
    // For each version from the oldest on: its notes, the first step that turns a call down and the object that it
    // met, or None if no step does.
    py::list misfits(py::handle recall, py::handle given);

  private:
    // It never changes. A call holds on to it, since another thread may add or evict a version whenever Python runs.
    struct Table {
        std::vector<std::shared_ptr<Version>> versions;  // from the oldest on
        VersionIndex index;
    };

    template <class Action>
    py::object with_fitting_version(py::handle given, py::handle recall, Action action);

    std::shared_ptr<const Table> table_ = std::make_shared<Table>(Table{{}, VersionIndex({})});
    unsigned long clock_ = 0;
};

// Only this thread runs Python's signal handlers.
void set_main_thread(unsigned long identity);

}  // namespace lantern
