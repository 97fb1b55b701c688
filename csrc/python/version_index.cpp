#include "version_index.h"

#include <algorithm>
#include <map>

namespace lantern {
namespace {

using api = py::detail::npy_api;

// What a guard may fix about an object. `size + n` is the size of an array along the axis `n`.
enum Property : long { identity, type, value, length, keys, dtype, rank, contiguous, size };

long address(py::handle object) { return reinterpret_cast<long>(object.ptr()); }

// Equal for objects that an `equal` guard takes for one another. No code of the user's runs.
long value_hash(PyObject* object) {
    if (PyFloat_Check(object)) return read_as<long>(scalar_value(object));
    if (PyComplex_Check(object)) return read_as<long>(scalar_value(object)) ^ read_as<long>(scalar_value(object) + sizeof(double));
    const bool may_run_python = PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_HEAPTYPE) || PyTuple_Check(object);
    const long hash = may_run_python ? 0 : PyObject_Hash(object);
    if (hash == -1) PyErr_Clear();
    return hash;
}

long with_key(long hash, PyObject* key) { return static_cast<long>(static_cast<unsigned long>(hash) * 1000003 + value_hash(key)); }

long dtype_code(py::handle descriptor) {
    const auto of = py::reinterpret_borrow<py::dtype>(descriptor);
    return of.itemsize() << 8 | of.kind();
}

// Anything will do for an object that lacks the property, since no guard that fixes the property takes it.
long property_of(PyObject* object, long property) {
    if (property == identity) return address(object);
    if (property == type) return reinterpret_cast<long>(Py_TYPE(object));
    if (property == value) return value_hash(object);
    if (property == length) return PyList_Check(object) || PyTuple_Check(object) ? PySequence_Fast_GET_SIZE(object) : -1;
    if (property == keys) {
        long hash = 0;
        PyObject* key;
        for (Py_ssize_t position = 0; PyDict_CheckExact(object) && PyDict_Next(object, &position, &key, nullptr);) hash = with_key(hash, key);
        return hash;
    }
    if (Py_TYPE(object) != api::get().PyArray_Type_) return -1;
    const auto* array = py::detail::array_proxy(object);
    if (property == dtype) return dtype_code(array->descr);
    if (property == rank) return array->nd;
    if (property == contiguous) return (array->flags & api::NPY_ARRAY_C_CONTIGUOUS_) != 0;
    return property - size < array->nd ? array->dimensions[property - size] : -1;
}

// Each property that all objects which pass a guard share, with its value.
std::vector<std::pair<long, long>> fixed_by(const Layout& layout, bool runs_on_gpu) {
    PyObject* object = layout.object.ptr();
    switch (layout.kind) {
        case Kind::constant:
            return {{type, property_of(object, type)}, {identity, address(object)}};
        case Kind::equal:
            return {{type, property_of(object, type)}, {value, value_hash(object)}};
        case Kind::instance:
        case Kind::number:
            return {{type, address(object)}};
        case Kind::sequence:
            return {{type, address(object)}, {length, layout.index}};
        case Kind::dict: {
            long hash = 0;
            for (py::handle key : layout.object) hash = with_key(hash, key.ptr());
            return {{type, reinterpret_cast<long>(&PyDict_Type)}, {keys, hash}};
        }
        case Kind::array: {
            if (runs_on_gpu) return {};
            const long axes = layout.sizes.size() - layout.is_complex;
            std::vector<std::pair<long, long>> fixed = {{type, reinterpret_cast<long>(api::get().PyArray_Type_)},
                                                        {dtype, dtype_code(object)},
                                                        {rank, axes},
                                                        {contiguous, layout.contiguous}};
            for (long axis = 0; axis < axes; ++axis) {
                if (layout.sizes[axis] >= 0) fixed.emplace_back(size + axis, layout.sizes[axis]);
            }
            return fixed;
        }
        default:
            return {};
    }
}

bool is_root(const Step& step) { return step.fetch == Fetch::given || step.fetch == Fetch::constant; }

// No guard has been tested yet, so the source may be anything.
bool can_fetch(const Step& step, PyObject* source) {
    switch (step.fetch) {
        case Fetch::item:
            return PyLong_AsLong(step.key.ptr()) < property_of(source, length);
        case Fetch::key:
            return PyDict_CheckExact(source);
        case Fetch::attribute: {
            PyObject* member = _PyType_Lookup(Py_TYPE(source), step.key.ptr());
            return !member || Py_IS_TYPE(member, &PyMemberDescr_Type) || Py_IS_TYPE(member, &PyGetSetDescr_Type);
        }
        case Fetch::class_attribute:
            return PyType_Check(source);
        default:
            return false;
    }
}

// Null if the route cannot be followed.
py::object follow(const std::vector<const Step*>& route, py::handle given, py::handle recall) {
    py::object found = route[0]->fetch == Fetch::given ? py::reinterpret_borrow<py::object>(given) : route[0]->key;
    for (std::size_t n = 1; n < route.size(); ++n) {
        const Step& step = *route[n];
        if (!can_fetch(step, found.ptr())) return {};
        py::object part = fetch_part(step, found.ptr());
        found = recall ? recall(step.fetch, found, step.key, part) : std::move(part);
    }
    return found;
}

std::vector<const Step*> route_to(const Step* step, const std::vector<Step>& steps) {
    std::vector<const Step*> route{step};
    while (!is_root(*route.front())) route.insert(route.begin(), &steps[route.front()->source]);
    return route;
}

}  // namespace

VersionIndex::VersionIndex(const std::vector<Guards>& versions) {
    if (versions.size() < 2) return;
    // Steps of different versions fetch the same input if they take the same route to it.
    py::dict inputs;
    std::map<std::pair<long, long>, Probe> possible;  // by input and property
    for (std::size_t version = 0; version < versions.size(); ++version) {
        const std::vector<Step>& steps = *versions[version].steps;
        std::vector<long> input_of;
        for (const Step& step : steps) {
            const py::tuple name = is_root(step) ? py::tuple(py::make_tuple(static_cast<int>(step.fetch), address(step.key)))
                                                 : py::tuple(py::make_tuple(static_cast<int>(step.fetch), input_of[step.source], step.key));
            input_of.push_back(inputs.attr("setdefault")(name, inputs.size()).cast<long>());
            for (const auto& [property, wanted] : fixed_by(*step.layout, versions[version].runs_on_gpu)) {
                Probe& probe = possible[{input_of.back(), property}];
                if (probe.route.empty()) probe = {route_to(&step, steps), property, {}, VersionSet().set()};
                probe.by_value[wanted].set(version);
                probe.indifferent.reset(version);
            }
        }
    }

    // The most telling probes go first, and one is kept only if it tells two versions apart that no earlier one does.
    std::vector<Probe*> ranked;
    for (auto& [name, probe] : possible) {
        const bool runs_python = std::any_of(probe.route.begin(), probe.route.end(), [](auto* x) { return x->fetch == Fetch::call; });
        if (probe.by_value.size() > 1 && !runs_python) ranked.push_back(&probe);
    }
    std::stable_sort(ranked.begin(), ranked.end(), [](auto* a, auto* b) { return a->by_value.size() > b->by_value.size(); });
    std::vector<VersionSet> told_from(versions.size());
    for (Probe* probe : ranked) {
        const std::vector<VersionSet> before = told_from;
        for (const auto& [wanted, alike] : probe->by_value) {
            for (std::size_t version = 0; version < versions.size(); ++version) {
                if (alike[version]) told_from[version] |= ~(alike | probe->indifferent);
            }
        }
        if (told_from != before) probes_.push_back(std::move(*probe));
    }
}

VersionSet VersionIndex::candidates(py::handle given, py::handle recall) const {
    VersionSet left = VersionSet().set();
    for (const Probe& probe : probes_) {
        if ((left & ~probe.indifferent).none()) continue;
        if (const py::object found = follow(probe.route, given, recall)) {
            const auto entry = probe.by_value.find(property_of(found.ptr(), probe.property));
            left &= entry == probe.by_value.end() ? probe.indifferent : probe.indifferent | entry->second;
        }
    }
    return left;
}

}  // namespace lantern
