#include "plan.h"

#include "json.h"

namespace lantern::host {
namespace {

const char* const function_names[] = {"join", "format", "decode"};
const char* const verb_names[] = {"nothing", "raise", "print", "store", "provide", "seed", "lapack", "measure", "hand over", "fill"};

template <class Convert>
auto each_of(const Json& items, Convert convert) {
    std::vector<decltype(convert(items))> converted;
    if (items.is<picojson::array>()) {
        for (const Json& item : items.get<picojson::array>()) converted.push_back(convert(item));
    }
    return converted;
}

long whole(const Json& number) { return number.get<int64_t>(); }

// The members of an object, of which those with their default values are left out.
struct Fields {
    const Json& object;

    long number(const char* name, long otherwise = 0) const {
        const auto* found = member<int64_t>(object, name);
        return found ? *found : otherwise;
    }
    bool flag(const char* name) const { return object.get(name).evaluate_as_boolean(); }
    std::string text(const char* name) const {
        const auto* found = member<std::string>(object, name);
        return found ? *found : "";
    }
    template <class Enum, std::size_t count>
    Enum one_of(const char* name, const char* const (&names)[count]) const {
        return static_cast<Enum>((std::find(names, names + count, text(name)) - names) % count);
    }
};

NodeSpec read_spec(const Json& object, const Value& constants) {
    const Fields given{object};
    const long constant = given.number("constant", -1);
    const Dtype* dtype = std::find_if(dtypes, std::end(dtypes), [&](auto& x) { return x.name == given.text("dtype"); });
    return {given.one_of<Type>("type", type_names),
            each_of(object.get("keys"), key_of),
            given.text("text"),
            dtype == std::end(dtypes) ? nullptr : dtype,
            given.flag("is_python"),
            given.one_of<Function>("function", function_names),
            constant < 0 ? nullptr : constants.items.at(constant),
            given.number("saved_in", -1),
            given.flag("unread"),
            given.flag("exact"),
            given.flag("differentiated")};
}

}  // namespace

Plan::Plan(std::string_view contents) {
    const File file = read_file(arena_, contents);
    const Json plan = parse_json(file.plan);
    Layout::List layouts;
    const auto layout = [&](const Json& position) { return layouts.at(whole(position)); };

    // Each is a `layout_record` of lantern/compiler/boundary/encoding.py, and comes after its children.
    for (const Json& record : plan.get("layouts").get<picojson::array>()) {
        Layout made{static_cast<Kind>(whole(record.get(0))), read_spec(record.get(1), *file.root), whole(record.get(2)),
                    whole(record.get(3)), each_of(record.get(4), layout), each_of(record.get(5), whole)};
        const picojson::array& flags = record.get(6).get<picojson::array>();
        made.written = std::count(flags.begin(), flags.end(), Json("written"));
        made.is_float = made.object.dtype && made.object.dtype->kind == 'f';
        layouts.push_back(std::make_shared<Layout>(std::move(made)));
    }
    parameters = layout(plan.get("parameters"));
    result = layout(plan.get("result"));
    baked = each_of(plan.get("baked"), layout);
    changed = each_of(plan.get("changed"), key_of);
    classes = each_of(plan.get("classes"), [&](const Json& each) {
        const Layout& contents = *layout(each.get("contents"));
        return HeapClass{contents.object, contents.children, each_of(each.get("row"), whole), contents.object.type == Type::list};
    });
    handlers = each_of(plan.get("handlers"), [&](const Json& each) {
        const Fields given{each};
        const Action action{given.one_of<Verb>("verb", verb_names), given.number("index"), each_of(each.get("keys"), key_of)};
        return Handler{layout(each.get("layout")), action, given.number("slot", -1)};
    });
    const Fields given{plan};
    words = given.number("words");
    registers = given.number("registers");
    inputs_overlap = given.flag("inputs_overlap");
    usage = given.text("usage");
}

}  // namespace lantern::host
