// From a caller's objects to words: tests that they are what a program was compiled for, and lays them out.
#pragma once

#include <tuple>
#include <unordered_map>

#include "../runtime/mirrors.h"
#include "plan.h"
#include "words.h"

namespace lantern::boundary {

// A list or record of the caller's that has become a table.
template <class Model>
struct Table {
    Block* block;
    const typename Model::HeapClass* heap_class;
    typename Model::Input input;
    // What is differentiated is loaded apart from the rest, so that `f(tree, tree)` has the gradient of one argument.
    bool differentiated;
    long earlier;  // the position of another table of the same object, or -1
};

// A subclass finds the inputs and gives each to `load`. The model says what objects are, with the types `Layout`,
// `HeapClass`, `Input`, `Borrowed` (an input that something else holds) and `Array` (a `Geometry`), and with:
//   converts                     whether an input may fit without being `exactly` of the layout's type
//   identity, keep               the address of an input's object; an `Input` from a `Borrowed`
//   admits, is_instance          whether it is the constant, or the sort of container, that a layout or class asks for
//   read_number, read_array      its value or its `Geometry`, if it has the layout's type
//   length, item, part, field    what a list, a layout's container and a record hold
//   may_load_twice               whether an object may become a second table
//   note_misfit                  learns of each input that does not fit; the last is why `load` fails
template <class Model>
class Loader {
  public:
    using Layout = typename Model::Layout;
    using HeapClass = typename Model::HeapClass;
    using Input = typename Model::Input;
    using Borrowed = typename Model::Borrowed;

    struct Argument {
        Block* block;
        bool written;
        Input input;
        Word* data;  // the word that points at its elements
        std::size_t position;
    };

    explicit Loader(Pool& pool) : pool_(pool) {}

    // Arrays that overlap one that may be written now share their shadows. Returns the first of some such group, which
    // the others follow, or null.
    const Argument* unite_overlapping_arrays() {
        if (std::none_of(arrays.begin(), arrays.end(), [](const Argument& x) { return x.written; })) return nullptr;
        const auto order = [](const Argument& x) { return std::tuple(!x.block->bytes, x.block->base, x.position); };
        std::sort(arrays.begin(), arrays.end(), [&](auto& a, auto& b) { return order(a) < order(b); });
        const Argument* found = nullptr;
        for (auto first = arrays.begin(), last = first; first != arrays.end(); first = last) {
            char* end = first->block->base + first->block->bytes;
            bool written = first->written;
            for (++last; last != arrays.end() && last->block->bytes && last->block->base < end; ++last) {
                end = std::max(end, last->block->base + last->block->bytes);
                written |= last->written;
            }
            if (!written || last - first == 1) continue;
            if (!found) found = &*first;
            Block* whole = pinned(0, nullptr);
            whole->base = first->block->base;
            whole->bytes = end - whole->base;
            whole->is_on_device = first->block->is_on_device;
            for (auto each = first; each != last; ++each) each->block->origin = whole;
        }
        return found;
    }

    // A program on a GPU works on copies of the arrays that are not there.
    void mirror_arrays() {
        mirrors_ = {};
        for (const Argument& x : arrays) {
            if (!x.block->is_on_device) shift_of(x.block) = mirrors_.add(pool_, x.block, x.data, x.written);
        }
    }
    void copy_back() const { mirrors_.copy_back(*pool_.device); }

    const HeapClass& class_of(const Layout& reference) const { return (*classes_)[reference.index]; }

    Model model;
    std::vector<Word> words;
    std::vector<Input> registers;
    std::vector<Table<Model>> tables;
    std::vector<Argument> arrays;

  protected:
    void clear() {
        registers.clear();
        arrays.clear();
        tables.clear();
        if (!newest_table_.empty()) newest_table_ = {};
    }

    void start(const std::vector<HeapClass>& classes, long word_count) {
        classes_ = &classes;
        words.assign(word_count, 0);
    }

    // Loads an input and all the tables that it reaches.
    bool load(const Layout& layout, Borrowed input, bool differentiated) {
        differentiated_ = differentiated;
        std::size_t filled = tables.size();
        if (!match(layout, input, words.data(), !Model::converts)) return false;
        // A queue, not recursion: a linked list may be millions long.
        for (; filled < tables.size(); ++filled) {
            if (!fill(tables[filled])) return false;
        }
        return true;
    }

    // For a container that staging took apart: a table of the same object, if either of the two may be written.
    const Table<Model>* conflicting_table(Borrowed container, bool written) const {
        const auto entry = newest_table_.find(Model::identity(container));
        for (long n = entry == newest_table_.end() ? -1 : entry->second; n >= 0; n = tables[n].earlier) {
            if (written || tables[n].heap_class->is_written()) return &tables[n];
        }
        return nullptr;
    }

  private:
    [[gnu::always_inline]] bool match(const Layout& layout, Borrowed input, Word* row, bool exactly) {
        bool fits = true;
        switch (layout.kind) {
            case Kind::any:
                break;
            case Kind::known:
                fits = Model::identity(input) == Model::identity(registers[layout.index]);
                break;
            case Kind::number:
                row[layout.at] = 0;
                fits = model.read_number(layout, input, exactly, row + layout.at);
                break;
            case Kind::array:
                fits = match_array(layout, input, row, exactly);
                break;
            case Kind::choice:
                fits = match_choice(layout, input, row, true) || (!exactly && match_choice(layout, input, row, false));
                break;
            case Kind::reference:
                fits = match_reference(layout, input, row);
                break;
            default:
                fits = model.admits(layout, input);
                if (fits && !layout.children.empty()) return match_parts(layout, input, row, exactly);
        }
        if (!fits) model.note_misfit(layout, input);
        return fits;
    }

    // These stay out of line, so that `match` is short enough to be inline in the loops over steps and items.
    [[gnu::noinline]] bool match_parts(const Layout& layout, Borrowed input, Word* row, bool exactly) {
        for (std::size_t n = 0; n < layout.children.size(); ++n) {
            if (!match(*layout.children[n], model.part(layout, input, n), row, exactly)) return false;
        }
        return true;
    }

    [[gnu::noinline]] bool match_choice(const Layout& layout, Borrowed input, Word* row, bool exactly) {
        const std::size_t array_count = arrays.size(), table_count = tables.size();
        for (std::size_t n = 0; n < layout.children.size(); ++n) {
            row[layout.at] = n;
            if (match(*layout.children[n], input, row, exactly)) return true;
            // A tuple may have fitted in part.
            while (arrays.size() > array_count) arrays.pop_back();
            for (; tables.size() > table_count; tables.pop_back()) {
                newest_table_[Model::identity(tables.back().input)] = tables.back().earlier;
            }
        }
        return false;
    }

    [[gnu::noinline]] bool match_array(const Layout& layout, Borrowed input, Word* row, bool exactly) {
        typename Model::Array array;
        const long rank = layout.sizes.size();
        if (!model.read_array(layout, input, exactly, row != words.data(), array) || array.rank != rank) return false;
        Word *data = row + layout.at + 1, *shape = data + 1, *strides = shape + rank;
        for (long axis = 0; axis < rank; ++axis) {
            const long size = shape[axis] = array.shape[axis], wanted = layout.sizes[axis];
            if (wanted != Layout::free_size && size != (wanted >= 0 ? wanted : row[Layout::free_size - 1 - wanted])) return false;
            strides[axis] = array.strides[axis] / layout.index;
        }
        Block* block = pinned(2 * sizeof(Word), nullptr);
        write_as(rows_of(block), Model::identity(input));
        write_as(row + layout.at, block);
        write_as(data, array.data);
        const ArrayWords::Span span = ArrayWords(layout, row).span();
        block->is_argument = true;
        block->is_on_device = array.is_on_device;
        block->base = array.data + span.start;
        block->bytes = span.bytes;
        arrays.push_back({block, layout.written, Model::keep(input), data, arrays.size()});
        return true;
    }

    [[gnu::noinline]] bool match_reference(const Layout& layout, Borrowed input, Word* row) {
        const HeapClass& heap_class = class_of(layout);
        if (!model.is_instance(heap_class, input)) return false;
        long& newest = newest_table_.try_emplace(Model::identity(input), -1).first->second;
        for (long n = newest; n >= 0; n = tables[n].earlier) {
            if (tables[n].heap_class != &heap_class || tables[n].differentiated != differentiated_) continue;
            write_as(row + layout.at, tables[n].block);
            return true;
        }
        const long* cells = heap_class.is_list ? ListHead::row : heap_class.row.data();
        Table<Model> table{pinned(8 * cells[0], cells), &heap_class, Model::keep(input), differentiated_, newest};
        for (long n = newest; n >= 0; n = tables[n].earlier) {
            if (!model.may_load_twice(tables[n], table)) return false;
        }
        write_as(row + layout.at, table.block);
        newest = tables.size();
        tables.push_back(std::move(table));
        return true;
    }

    // It takes a copy, since `tables` grows.
    bool fill(const Table<Model> table) {
        const HeapClass& heap_class = *table.heap_class;
        if (!heap_class.is_list) {
            for (std::size_t n = 0; n < heap_class.fields.size(); ++n) {
                const Input field = model.field(heap_class, table.input, n);
                if (!match(*heap_class.fields[n], field, rows_of(table.block), !Model::converts)) return false;
            }
            return true;
        }
        const long length = model.length(table.input), width = heap_class.row[0];
        Block* items = pinned(8 * width * length, heap_class.row.data());
        write_as(rows_of(table.block), ListHead{length, length, items});
        for (long n = 0; n < length; ++n) {
            if (!match(*heap_class.fields[0], model.item(table.input, n), rows_of(items) + n * width, !Model::converts)) return false;
        }
        return true;
    }

    // The caller holds the object, so the block must last until the call ends.
    Block* pinned(long bytes, const long* row) {
        Block* block = pool_.allocate(bytes, true);
        block->references = 1L << 60;
        block->row = row;
        return block;
    }

    Pool& pool_;
    const std::vector<HeapClass>* classes_ = nullptr;
    std::unordered_map<const void*, long> newest_table_;  // by object: a position in `tables`, or -1
    bool differentiated_ = false;
    Mirrors mirrors_;
};

}  // namespace lantern::boundary
