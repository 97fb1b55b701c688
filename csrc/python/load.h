// From Python objects to words: tests that a call's arguments and globals are what a program was compiled for.
#pragma once

#include <optional>
#include <unordered_map>

#include "layout.h"

namespace lantern {

struct Gpu;

enum class Fetch { given, constant, item, key, attribute, class_attribute, call };

// Fetches one object into the next register, and tests it.
struct Step {
    Fetch fetch;
    long source;
    py::object key;
    std::shared_ptr<Layout> layout;
    bool differentiated;
};

// For any step that has a source, which must be of the kind that the step expects.
py::object fetch_part(const Step& step, PyObject* source);

class Loader {
  public:
    struct Node {
        Block* table;
        const HeapClass* heap_class;
        py::object object;
    };

    struct Argument {
        Block* block;
        bool written;
        py::object array;
        Word* data;  // the word that points at its elements
    };

    explicit Loader(Pool& pool) : pool_(pool) {}

    bool load(const std::vector<Step>& steps, const std::vector<HeapClass>& classes, long word_count, const Gpu* gpu, py::handle given);
    // The same without the tests of what objects share. If a step fails, the last register holds what it met.
    bool follow(const std::vector<Step>& steps, const std::vector<HeapClass>& classes, long word_count, const Gpu* gpu, py::handle given);
    // Whether an array that may be written overlaps another. If so, those that overlap now share their shadows.
    bool unite_overlapping_arrays();
    void clear();

    // The array that an argument's block stands for.
    static py::handle array_of(Block* argument) { return word_as<PyObject*>(rows_of(argument)); }
    // How far from NumPy's array its copy on the device lies, or zero.
    static long& shift_of(Block* argument) { return rows_of(argument)[1]; }
    std::optional<ArrayFacts> facts_of(py::handle array, bool is_on_device) const;

    py::handle recall;  // if set, it gets (how, from, key, found) for each fetch, and gives what to use instead
    const Gpu* gpu = nullptr;
    std::vector<Word> words;
    std::vector<py::object> registers;
    std::vector<Node> nodes;
    std::vector<Argument> arrays;

  private:
    py::object fetch(const Step& step, py::handle given) const;
    bool match(const Layout& layout, PyObject* object, Word* row);
    bool match_array(const Layout& layout, PyObject* object, Word* row);
    bool match_reference(const Layout& layout, PyObject* object, Word* row);
    bool fill(Node node);
    bool written_containers_are_distinct(const std::vector<Step>& steps) const;
    bool arrays_lie_as_staged();
    Block* pinned(long bytes, const long* row);

    Pool& pool_;
    std::vector<PyObject*> unique_;
    std::vector<std::pair<const Block*, const Layout*>> placed_;
    const std::vector<HeapClass>* classes_ = nullptr;
    // What is differentiated is loaded apart from the rest, so that `f(tree, tree)` has the gradient of one argument.
    std::unordered_map<PyObject*, long> node_index_[2];
    bool differentiated_ = false;
};

}  // namespace lantern
