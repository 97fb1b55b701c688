#include "dispatcher.h"

#include <dlfcn.h>

#include <algorithm>
#include <optional>

#include "../boundary/message_queue.h"
#include "build.h"

namespace lantern {
namespace {

unsigned long main_thread;

py::handle unless_none(py::handle object) { return object.is_none() ? py::handle() : object; }

// All that one call needs. These are reused, so that a call in the steady state allocates only its results.
class Session final : Host {
  public:
    struct Recycle {
        void operator()(Session* session) const {
            session->clear();
            idle().push_back(session);
        }
    };

    // The GIL guards the idle list.
    static std::unique_ptr<Session, Recycle> acquire() {
        if (idle().empty()) idle().push_back(new Session);
        Session* session = idle().back();
        idle().pop_back();
        return std::unique_ptr<Session, Recycle>(session);
    }

    void clear() {
        loader.clear();
        waiting_.clear();
        call_.reset();
    }

    py::object run(Version& version) {
        version_ = &version;
        const bool attentive = !version.is_brief && PyThread_get_thread_ident() == main_thread;
        const auto go = [&] { return call_.run(version.entry, loader.words.data(), *this, version.stack_limit, attentive); };
        std::optional<Visit> visit;
        if (version.gpu) {
            visit.emplace(*version.gpu, call_.pool);
            loader.mirror_arrays();  // globals and the state of generators stay NumPy's
        }
        const Outcome outcome = version.is_brief ? go() : without_gil(go);
        if (visit) loader.copy_back();

        Results results(call_.pool, loader.model, true);
        Builder builder(results, call_.pool, loader);
        builder.update_arguments();
        for (const auto& message : waiting_.messages()) deliver(message.handler, builder, message.words.data());
        switch (outcome) {
            case Outcome::finished:
                return builder.build(*version.result, call_.words.data());
            case Outcome::failed: {
                const py::object error = deliver(call_.failed_site, builder, call_.words.data());
                if (py::isinstance<Miss>(error)) {
                    version.has_met_nan = true;
                    return error;
                }
                PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(error.ptr())), error.ptr());
                break;
            }
            case Outcome::too_deep:
                PyErr_Format(PyExc_RecursionError,
                             "maximum recursion depth exceeded: the call needs more than LANTERN_STACK_LIMIT (%ld bytes of "
                             "stack) or more memory than there is", version.stack_limit);
                break;
            case Outcome::out_of_memory:
                PyErr_SetString(PyExc_MemoryError, "the call needs more memory than this machine has");
                break;
            case Outcome::threw:
                std::rethrow_exception(call_.thrown);
        }
        throw py::error_already_set();
    }

  private:
    static std::vector<Session*>& idle() {
        static auto* const sessions = new std::vector<Session*>;  // never destroyed: they hold Python objects
        return *sessions;
    }

    template <class Function>
    static Outcome without_gil(Function function) {
        const py::gil_scoped_release released;
        return function();
    }

    void attend() override {
        const py::gil_scoped_acquire held;
        if (PyErr_CheckSignals()) throw py::error_already_set();
    }

    void receive(long index, const Word* words, const bool* is_reference, long count, Pool& pool) override {
        const Handler& handler = version_->handlers[index];
        if (handler.slot >= 0) return waiting_.put(handler.slot, index, words, is_reference, count, call_.pool);
        const py::gil_scoped_acquire held;
        Results results(pool, loader.model, false);
        Builder builder(results, pool, loader);
        builder.update_arguments();
        deliver(index, builder, words);
        results.upload_filled();
    }

    py::object deliver(long index, Builder& builder, const Word* words) const {
        const Handler& handler = version_->handlers[index];
        return handler.action(builder.build(*handler.layout, words));
    }

    Call call_;
    const Version* version_ = nullptr;
    boundary::MessageQueue waiting_;

  public:
    Loader loader{call_.pool};
};

}  // namespace

void set_main_thread(unsigned long identity) { main_thread = identity; }

// A library is never unloaded: another thread may be running it.
Entry load_entry(const std::string& library_path) {
    void* library = dlopen(library_path.c_str(), RTLD_NOW | RTLD_LOCAL);
    void* entry = library ? dlsym(library, "lantern_main") : nullptr;
    if (!entry) {
        PyErr_Format(PyExc_OSError, "cannot load compiled code: %s", dlerror());
        throw py::error_already_set();
    }
    return reinterpret_cast<Entry>(entry);
}

void Dispatcher::add(std::shared_ptr<Version> version) {
    std::vector<std::shared_ptr<Version>> versions = table_->versions;
    if (versions.size() == most_versions) {
        versions.erase(std::min_element(versions.begin(), versions.end(), [](auto& a, auto& b) { return a->last_used < b->last_used; }));
    }
    version->last_used = ++clock_;
    versions.push_back(std::move(version));
    std::vector<VersionIndex::Guards> guards;
    for (const auto& each : versions) guards.push_back({&each->steps, each->gpu != nullptr});
    table_ = std::make_shared<Table>(Table{std::move(versions), VersionIndex(guards)});
}

template <class Action>
py::object Dispatcher::with_fitting_version(py::handle given, py::handle recall, Action action) {
    const std::shared_ptr<const Table> table = table_;
    const VersionSet candidates = table->index.candidates(given, recall);
    const auto session = Session::acquire();
    session->loader.recall = recall;
    Miss miss = Miss::none_fits;
    for (std::size_t n = table->versions.size(); n-- > 0;) {
        if (!candidates[n]) continue;
        Version& version = *table->versions[n];
        if (session->loader.fits(version.steps, version.classes, version.input_words, version.gpu.get(), given)) {
            if (session->loader.unite_overlapping_arrays() && !version.inputs_overlap) {
                miss = Miss::inputs_overlap;
            } else if (!version.has_met_nan) {
                version.last_used = ++clock_;
                return action(*session, version);
            } else if (miss == Miss::none_fits) {
                miss = Miss::met_nan;
            }
        }
        session->clear();
    }
    return py::cast(miss);
}

py::object Dispatcher::call(py::handle given) { return call_recalling(py::handle(), given); }

py::object Dispatcher::call_recalling(py::handle recall, py::handle given) {
    return with_fitting_version(given, recall, [](Session& session, Version& version) { return session.run(version); });
}

py::object Dispatcher::find(py::handle recall, py::handle given) {
    return with_fitting_version(given, unless_none(recall), [](Session&, const Version& version) { return version.notes; });
}

py::list Dispatcher::misfits(py::handle recall, py::handle given) {
    const std::shared_ptr<const Table> table = table_;
    const auto session = Session::acquire();
    Loader& loader = session->loader;
    loader.recall = unless_none(recall);
    py::list found;
    for (std::size_t n = 0; n < table->versions.size(); ++n, session->clear()) {
        const Version& version = *table->versions[n];
        if (loader.follow(version.steps, version.classes, version.input_words, version.gpu.get(), given)) found.append(py::none());
        else found.append(py::make_tuple(version.notes, loader.registers.size() - 1, loader.registers.back()));
    }
    return found;
}

py::object Dispatcher::inspect(py::handle given) {
    return with_fitting_version(given, py::handle(), [](Session& session, const Version& version) -> py::object {
        const Loader& loader = session.loader;
        py::list fetches, objects;
        for (std::size_t n = 0; n < version.steps.size(); ++n) {
            const Step& step = version.steps[n];
            fetches.append(py::make_tuple(step.fetch, loader.registers[step.source], step.key, loader.registers[n], step.layout->kind));
        }
        for (const Inputs::Table& table : loader.tables) objects.append(table.input);
        for (const Loader::Argument& argument : loader.arrays) objects.append(argument.input);
        return py::make_tuple(fetches, objects);
    });
}

}  // namespace lantern
