// A plan whose layouts refer to the nodes of files. lantern/exporting writes it.
#pragma once

#include "../boundary/plan.h"
#include "files.h"

namespace lantern::host {

using boundary::Kind;

// What a `call` layout can do. Each makes a string.
enum class Function {
    join,    // `text`, and then the children, which are strings
    format,  // the first child, converted as `text` says, in the format that is the second
    decode,  // the string whose bytes are its child
};

// What a layout or heap class has in place of a Python object.
struct NodeSpec {
    Type type;              // of a container
    std::vector<Key> keys;  // of a container; for a `known` layout, the one to look up in the register, if any
    std::string text;       // the class of a container, or why a constant is missing
    const Dtype* dtype;
    bool is_python;
    Function function;
    // Null for an absent key or attribute. It is also what a baked layout loads, and a random source's default.
    Value* constant;
    long saved_in;  // the register that an input is kept in, or -1
    bool unread;    // the program never looks at it, so it only says what a file without metadata holds
    bool exact;     // a container with other keys does not fit
    bool differentiated;
};

enum class Verb { nothing, raise, print, store, provide, seed, lapack, measure, hand_over, fill };

struct Action {
    Verb verb;
    long index;  // the stream to print on, the register to store in, or which of the computed arrays to fill with
    std::vector<Key> keys;  // the one to store under; none to replace a list's items
};

using Layout = boundary::Layout<NodeSpec>;
using HeapClass = boundary::HeapClass<NodeSpec, NodeSpec>;
using Handler = boundary::Handler<NodeSpec, Action>;

inline bool is_container(const Layout& layout) { return layout.kind == Kind::sequence || layout.kind == Kind::dict; }
inline bool is_absent(const Layout& layout) { return layout.kind == Kind::constant && !layout.object.constant; }

struct Plan {
    // From a file with the plan in its metadata, whose root is the list of the constants.
    explicit Plan(std::string_view contents);

    // Of a container, or of the heap class that a reference refers to.
    const NodeSpec& spec_of(const Layout& layout) const {
        return layout.kind == Kind::reference ? classes[layout.index] : layout.object;
    }
    const Layout::List& parts_of(const Layout& layout) const {
        return layout.kind == Kind::reference ? classes[layout.index].fields : layout.children;
    }

    std::shared_ptr<Layout> parameters, result;  // the first is a dict
    Layout::List baked;                          // the inputs that are constants of the binary
    std::vector<Key> changed;                    // the parameters that are outputs too
    std::vector<HeapClass> classes;
    std::vector<Handler> handlers;
    long words, registers;
    bool inputs_overlap;  // whether it was compiled for written arrays that share memory
    std::string usage;

  private:
    Arena arena_;
};

}  // namespace lantern::host
