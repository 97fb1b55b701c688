// From words to a caller's objects: results, the operands of messages, and changes to the arguments.
#pragma once

#include "../runtime/shadows.h"
#include "loader.h"

namespace lantern::boundary {

// The model makes the objects, with the types `Loader` and `Object`, and with:
//   none, constant, known, number, array    an object that holds no others
//   copy                                    an array with memory of its own
//   object_of, is_missing                   the object of an input; whether one stands for an absent attribute
//   items, container, call                  several objects, and what a layout makes of them
//   empty, set_items, set_field             a list or record of a heap class, and its contents
template <class Model>
class Builder {
  public:
    using Loader = typename Model::Loader;
    using Layout = typename Loader::Layout;
    using HeapClass = typename Loader::HeapClass;
    using Object = typename Model::Object;

    Builder(Model& model, Pool& pool, const Loader& loader) : model_(model), pool_(pool), loader_(loader) {}

    // Writes changed tables back to the caller's lists and records, and lets what is built from now on refer to those.
    void update_arguments() {
        for (const auto& table : loader_.tables) {
            const Object& object = built_[table.block] = model_.object_of(table.input);
            if (table.heap_class->is_written()) unfilled_.push_back({table.block, table.heap_class, object, {}, false});
        }
        fill_shells();
    }

    Object build(const Layout& layout, const Word* words) {
        if (!shared_.empty()) shared_.clear();
        Object result = convert(layout, words, nullptr, {});
        fill_shells();
        return result;
    }

  private:
    struct Derivative {
        long epoch = 0;
        int level = 0;  // none
    };
    // The object of a table, which has yet to get its contents.
    struct Shell {
        Block* table;
        const HeapClass* heap_class;
        Object object;
        Derivative derivative;
        bool is_new;
    };

    // With a derivative, floats come from `shadow_row`, or are zero if it is null, and other leaves are None.
    Object convert(const Layout& layout, const Word* row, const Word* shadow_row, Derivative derivative) {
        static const Word zero[2] = {};
        const auto child = [&](std::size_t n) { return convert(*layout.children[n], row, shadow_row, derivative); };
        switch (layout.kind) {
            case Kind::known:
                return model_.known(layout, loader_.registers[layout.index]);
            case Kind::number:
                if (!derivative.level) return model_.number(layout, row + layout.at);
                return layout.is_float ? model_.number(layout, shadow_row ? shadow_row + layout.at : zero) : model_.none();
            case Kind::array:
                if (!derivative.level) return model_.array(layout, {layout, row});
                return layout.is_float ? model_.copy(layout, shadow_of({layout, row}, derivative)) : model_.none();
            case Kind::sequence:
            case Kind::dict:
                return model_.container(layout, model_.items(layout.children.size(), child));
            case Kind::choice:
                return child(row[layout.at]);
            case Kind::reference:
                return convert_reference(loader_.class_of(layout), read_as<Block*>(row + layout.at), derivative);
            case Kind::call: {
                const auto arguments = model_.items(layout.children.size(), child);
                fill_shells();  // the function may look into them
                return model_.call(layout, arguments);
            }
            case Kind::shared:
                if (!shared_.count(layout.index)) shared_.emplace(layout.index, child(0));
                return shared_[layout.index];
            case Kind::gradient:
                return convert(*layout.children[0], row, nullptr, {row[layout.at], static_cast<int>(layout.index)});
            default:
                Object constant = model_.constant(layout);
                return derivative.level && !model_.is_missing(constant) ? model_.none() : constant;
        }
    }

    Object convert_reference(const HeapClass& heap_class, Block* table, Derivative derivative) {
        Object& object = built_[table];
        if (!object) {
            object = model_.empty(heap_class);
            unfilled_.push_back({table, &heap_class, object, derivative, true});
        }
        return object;
    }

    ArrayWords shadow_of(ArrayWords array, Derivative derivative) {
        Block* keeper = shadow_keeper(array.block, derivative.level);
        array.block = ensure_shadow(pool_, keeper, derivative.epoch, derivative.level);
        array.data = array.block->base + (array.data - keeper->base);
        return array;
    }

    static const Word* shadow_rows(Block* table, Derivative derivative) {
        const auto [epoch, level] = derivative;
        Block* shadow = level ? find_shadow(shadow_keeper(table, level), epoch, level) : nullptr;
        return shadow ? rows_of(shadow) : nullptr;
    }

    // A queue, not recursion: a linked list may be millions long.
    void fill_shells() {
        while (!unfilled_.empty()) {
            const Shell shell = std::move(unfilled_.back());
            unfilled_.pop_back();
            shell.heap_class->is_list ? fill_list(shell) : fill_record(shell);
        }
    }

    void fill_list(const Shell& shell) {
        const ListHead head = read_as<ListHead>(rows_of(shell.table));
        const Word* shadows = head.length ? shadow_rows(head.items, shell.derivative) : nullptr;
        const auto item = [&](std::size_t n) {
            const long start = n * shell.heap_class->row[0];
            return convert(*shell.heap_class->fields[0], rows_of(head.items) + start, shadows ? shadows + start : nullptr, shell.derivative);
        };
        model_.set_items(shell.object, model_.items(head.length, item));
    }

    void fill_record(const Shell& shell) {
        const HeapClass& heap_class = *shell.heap_class;
        const Word* shadow_row = shadow_rows(shell.table, shell.derivative);
        for (std::size_t n = 0; n < heap_class.fields.size(); ++n) {
            const Layout& field = *heap_class.fields[n];
            if (!shell.is_new && !field.written) continue;
            model_.set_field(heap_class, shell.object, n, convert(field, rows_of(shell.table), shadow_row, shell.derivative));
        }
    }

    Model& model_;
    Pool& pool_;
    const Loader& loader_;
    std::unordered_map<const Block*, Object> built_;
    std::unordered_map<long, Object> shared_;
    std::vector<Shell> unfilled_;
};

}  // namespace lantern::boundary
