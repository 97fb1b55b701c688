// What stands for Python's objects in an exported program: the nodes of a file, as docs/saving.md lists them.
#pragma once

#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "../boundary/words.h"
#include "types.h"

namespace lantern::host {

using boundary::read_as, boundary::write_as;

struct Failure : std::runtime_error {
    lantern_status status;
    Failure(lantern_status status, const std::string& message) : std::runtime_error(message), status(status) {}
};

[[noreturn]] void reject(const std::string& message);  // for bad input

struct Dtype {
    const char *code, *name;  // safetensors' and NumPy's
    char kind;
    int bytes;
};

// In the order of `lantern_dtype`, and then those that a file may hold but no program computes with.
extern const Dtype dtypes[13];
const Dtype* dtype_called(std::string_view code);

enum class Type { none, number, array, text, opaque, list, tuple, dict, record, module, generator, stream };
extern const char* const type_names[12];

struct Key {
    std::string name;  // as Python's `str` gives it
    std::string json;  // empty for a string

    bool operator==(const Key& other) const { return name == other.name && json == other.json; }
};

// A null pointer to one is an absent key or attribute.
struct Value {
    Type type = Type::none;
    bool is_python = false;  // for a number: a bool, int or float, and not one of NumPy's
    const Dtype* dtype = nullptr;
    std::vector<long> shape;
    char* data = nullptr;  // in C order
    std::string text;      // a string, the class of a record or module, or how to speak of an opaque node
    std::string json;      // the whole of an opaque node, or the seeds of a generator
    std::vector<Key> keys;
    std::vector<Value*> items;  // a generator has the arrays `words` and `spare`, and a stream `state`

    bool is_tensor() const { return type == Type::number || type == Type::array; }
    bool is_sequence() const { return type == Type::list || type == Type::tuple; }
    bool is_source() const { return type == Type::generator || type == Type::stream; }
    bool is_container() const { return type >= Type::list; }
    long count() const;
    long bytes() const { return count() * dtype->bytes; }
    Value* find(const Key& key) const;
    void set(const Key& key, Value* item);  // null removes the key
};

// Owns values, so that cycles and long chains are freed without recursion.
class Arena {
  public:
    Value* make(Type type);
    Value* text(std::string contents);
    // Without `contents`, the elements are left unset.
    Value* tensor(Type type, const Dtype* dtype, std::vector<long> shape, const void* contents = nullptr);

  private:
    struct Free {
        void operator()(void* memory) const { std::free(memory); }
    };
    std::deque<Value> values_;
    std::vector<std::unique_ptr<void, Free>> buffers_;
};

// The bytes of such an array, or -1 if NumPy could not hold it.
long checked_bytes(const Dtype& dtype, const std::vector<long>& shape);
// For values that hold no others. Numbers and arrays are compared by their bytes.
bool are_equal(const Value& a, const Value& b);
std::string describe(const Value& value);
std::string describe_shape(const std::vector<long>& shape);  // a negative size is a free one
std::string quoted(const std::string& name);                 // for messages, and so shortened if it is long
std::string one_line(std::string_view message);

}  // namespace lantern::host
