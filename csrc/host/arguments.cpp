#include "arguments.h"

#include <algorithm>
#include <unordered_set>

namespace lantern::host {
namespace {

bool starts_with(const std::string& text, const std::string& start) {
    return text.compare(0, start.size(), start) == 0;
}

bool has_parts(const Tensors& tensors, const std::string& path) {
    const auto next = tensors.lower_bound(path + ".");
    return next != tensors.end() && starts_with(next->first, path + ".");
}

bool has_anything(const Tensors& tensors, const std::string& path) {
    return tensors.count(path) || has_parts(tensors, path);
}

bool needs_no_tensor(const Layout& constant) { return !is_absent(constant) && !constant.object.constant->is_tensor(); }

// Gives bare tensors their structure. What does not fit is left for the loader to report.
class Assembler {
  public:
    Assembler(Arena& arena, const Plan& plan, const Tensors& tensors) : arena_(arena), plan_(plan), tensors_(tensors) {}

    Value* argument(const Layout& layout, const std::string& name) {
        // An empty list looks like one that was forgotten.
        if (layout.kind == Kind::reference && !has_anything(tensors_, name)) return nullptr;
        Value* made = assemble(layout, name, 0);
        while (!shells_.empty()) {
            const Shell shell = std::move(shells_.back());
            shells_.pop_back();
            fill(shell);
        }
        for (auto each = tensors_.lower_bound(name + ".");
             each != tensors_.end() && starts_with(each->first, name + "."); ++each) {
            if (!taken_.count(each->second)) reject(quoted(each->first) + " is not a part of what the program takes");
        }
        return made;
    }

  private:
    struct Shell {
        Value* value;
        const Layout* layout;
        std::string path;
        int depth;
    };

    Value* assemble(const Layout& layout, const std::string& path, int depth) {
        if (const auto found = tensors_.find(path); found != tensors_.end()) return take(layout, found->second);
        if (layout.kind == Kind::constant) return needs_no_tensor(layout) ? layout.object.constant : nullptr;
        if (layout.kind == Kind::choice) {
            const Layout* chosen = choose(layout, path);
            return chosen ? assemble(*chosen, path, depth) : nullptr;
        }
        if (!is_container(layout) && layout.kind != Kind::reference) return nullptr;
        if (depth > deepest_nesting) reject(quoted(path) + " is nested more than 1000 levels deep");
        const NodeSpec& spec = plan_.spec_of(layout);
        const bool needs_tensors =
            spec.type >= Type::generator || (layout.kind == Kind::reference && spec.type != Type::list);
        if (needs_tensors && !has_parts(tensors_, path)) return nullptr;
        Value* made = arena_.make(spec.type);
        made->text = spec.text;
        shells_.push_back({made, &layout, path, depth + 1});
        return made;
    }

    void fill(const Shell& shell) {
        const NodeSpec& spec = plan_.spec_of(*shell.layout);
        const Layout::List& parts = plan_.parts_of(*shell.layout);
        const bool is_open_list = shell.layout->kind == Kind::reference && spec.type == Type::list;
        for (std::size_t n = 0; is_open_list || n < parts.size(); ++n) {
            const std::string path =
                shell.path + "." + (shell.value->is_sequence() ? std::to_string(n) : spec.keys[n].name);
            if (is_open_list && !has_anything(tensors_, path)) break;
            Value* item = assemble(*parts[is_open_list ? 0 : n], path, shell.depth);
            if (shell.value->is_sequence()) shell.value->items.push_back(item);
            else shell.value->set(spec.keys[n], item);
        }
    }

    Value* take(const Layout& layout, Value* tensor) {
        taken_.insert(tensor);
        if (!tensor->shape.empty()) return tensor;
        const auto is_its_number = [&](const Layout& each) { return each.kind == Kind::number && each.object.dtype == tensor->dtype; };
        const Layout* chosen = &layout;
        for (std::size_t n = 0; layout.kind == Kind::choice && !is_its_number(*chosen) && n < layout.children.size(); ++n)
            chosen = layout.children[n].get();
        const Value* constant = layout.kind == Kind::constant ? layout.object.constant : nullptr;
        if (is_its_number(*chosen)) {
            tensor->type = Type::number;
            tensor->is_python = chosen->object.is_python;
        } else if (constant && constant->type == Type::number) {
            tensor->type = Type::number;
            tensor->is_python = constant->is_python && constant->dtype == tensor->dtype;
        }
        return tensor;
    }

    const Layout* choose(const Layout& choice, const std::string& path) const {
        const std::vector<std::string> names = names_under(path);
        const Layout* chosen = nullptr;
        for (const auto& each : choice.children) {
            if (!suits(*each, names)) continue;
            if (chosen)
                reject("its tensors alone do not say what " + quoted(path) + " is; write the file with `lantern.save`");
            chosen = each.get();
        }
        return chosen;
    }

    bool suits(const Layout& layout, const std::vector<std::string>& names) const {
        if (layout.kind == Kind::constant) return names.empty() && needs_no_tensor(layout);
        if (!is_container(layout) && layout.kind != Kind::reference) return false;
        const NodeSpec& spec = plan_.spec_of(layout);
        const Layout::List& parts = plan_.parts_of(layout);
        if (spec.type == Type::list && layout.kind == Kind::reference) return names.empty() || names[0] == "0";
        std::size_t present = 0;
        for (std::size_t n = 0; n < parts.size(); ++n) {
            const std::string name = spec.keys.empty() ? std::to_string(n) : spec.keys[n].name;
            const Kind kind = parts[n]->kind;
            if (std::find(names.begin(), names.end(), name) != names.end()) ++present;
            else if (kind == Kind::number || kind == Kind::array) return false;
        }
        return present == names.size() && present > 0;
    }

    std::vector<std::string> names_under(const std::string& path) const {
        const std::string start = path + ".";
        std::vector<std::string> names;
        for (auto each = tensors_.lower_bound(start); each != tensors_.end() && starts_with(each->first, start);) {
            const std::size_t dot = each->first.find('.', start.size());
            names.push_back(each->first.substr(start.size(), dot - start.size()));
            each =
                dot == std::string::npos ? std::next(each) : tensors_.lower_bound(start + names.back() + char('.' + 1));
        }
        return names;
    }

    Arena& arena_;
    const Plan& plan_;
    const Tensors& tensors_;
    std::vector<Shell> shells_;
    std::unordered_set<const Value*> taken_;
};

}  // namespace

void require_known_names(const Plan& plan, const std::string& outputs, const File& file) {
    const auto require_known = [&](const std::string& name) {
        const std::string head = name.substr(0, name.find('.'));
        const std::vector<Key>& parameters = plan.parameters->object.keys;
        if (std::find(parameters.begin(), parameters.end(), Key{head, ""}) == parameters.end()) {
            if (head.find(' ') == head.npos && (" " + outputs + " ").find(" " + head + " ") != outputs.npos) return;
            std::string taken;
            for (std::size_t n = 0; n < parameters.size(); ++n) {
                if (!is_absent(*plan.parameters->children[n]))
                    taken += (taken.empty() ? "" : ", ") + parameters[n].name;
            }
            reject(quoted(name) + " is neither an argument nor an output; the program takes " +
                   (taken.empty() ? "nothing" : taken));
        }
        if (name == head || !file.root) return;
        if (file.root->find({head, ""})) reject(quoted(name) + " is given beside the whole of " + quoted(head));
        if (!has_anything(file.tensors, name)) reject(quoted(name) + " has a dotted name, and so must hold a tensor");
    };
    if (file.root && !file.root->keys.empty()) {
        for (const Key& key : file.root->keys) require_known(key.name);
    } else {
        for (const auto& [name, tensor] : file.tensors) require_known(name);
    }
}

Value* gather_arguments(Arena& arena, const Plan& plan, const std::vector<File>& files) {
    Value* arguments = arena.make(Type::dict);
    const Tensors no_tensors;
    for (std::size_t n = 0; n < plan.parameters->object.keys.size(); ++n) {
        const Key& key = plan.parameters->object.keys[n];
        const auto node_in = [&](const File& file) { return file.root ? file.root->find(key) : nullptr; };
        const auto file = std::find_if(files.rbegin(), files.rend(), [&](const File& each) {
            return node_in(each) || has_anything(each.tensors, key.name);
        });
        const bool is_given = file != files.rend();
        Assembler assembler(arena, plan, is_given ? file->tensors : no_tensors);
        arguments->set(key, is_given && node_in(*file) ? node_in(*file)
                                                        : assembler.argument(*plan.parameters->children[n], key.name));
    }
    return arguments;
}

}  // namespace lantern::host
