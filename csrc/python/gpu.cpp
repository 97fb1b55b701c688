#include "gpu.h"

namespace lantern {
namespace {

// Interned and never freed: a step of a large model looks each up hundreds of times.
struct Names {
    static py::handle of(const char* text) { return checked(PyUnicode_InternFromString(text)).release(); }

    const py::handle data = of("data"), ptr = of("ptr"), device_id = of("device_id"), dtype = of("dtype"), shape = of("shape"),
                     strides = of("strides"), itemsize = of("itemsize"), flags = of("flags"), c_contiguous = of("c_contiguous");
};

}  // namespace

bool Gpu::read_facts(py::handle object, ArrayFacts& facts) const {
    static const Names names;
    if (!py::type::handle_of(object).is(array_type)) return false;
    const py::object memory = object.attr(names.data);
    const py::tuple shape = object.attr(names.shape), strides = object.attr(names.strides);
    const long itemsize = object.attr(names.itemsize).cast<long>();
    const auto address = memory.attr(names.ptr).cast<std::uintptr_t>();
    if (!itemsize || address % itemsize || shape.size() > largest_rank) return false;
    if (address && memory.attr(names.device_id).cast<long>() != ordinal) return false;

    facts.data = reinterpret_cast<char*>(address);
    facts.dtype = object.attr(names.dtype);
    facts.is_on_device = true;
    facts.rank = shape.size();
    facts.contiguous = object.attr(names.flags).attr(names.c_contiguous).cast<bool>();
    for (long axis = 0; axis < facts.rank; ++axis) {
        facts.shape[axis] = shape[axis].cast<long>();
        if ((facts.strides[axis] = strides[axis].cast<long>()) % itemsize) return false;
    }
    facts.writeable = !facts.may_overlap_itself(itemsize);
    return true;
}

py::object Gpu::view(const Layout& layout, const ArrayWords& array, const Block* block, py::handle owner) const {
    const long rank = array.rank - layout.is_complex;
    py::tuple shape(rank), strides(rank);
    for (long axis = 0; axis < rank; ++axis) {
        shape[axis] = array.shape[axis];
        strides[axis] = array.strides[axis] * array.itemsize;
    }
    const long offset = array.data - block->base;
    return make_array(owner, reinterpret_cast<std::uintptr_t>(block->base), block->bytes, offset, layout.object, shape, strides);
}

py::object Gpu::take_over(Pool& pool, Block* block) const {
    using Held = std::pair<Device*, char*>;
    const py::capsule owner(new Held(device, block->base), [](void* opaque) {
        const std::unique_ptr<Held> held(static_cast<Held*>(opaque));
        held->first->release(held->second);
    });
    pool.detach_from_device(block);
    return owner;
}

// The lock's holder may need the GIL, so nothing waits for the lock with it.
Visit::Visit(const Gpu& gpu, Pool& pool) {
    const auto stream = gpu.current_stream().cast<std::uintptr_t>();
    const py::gil_scoped_release released;
    lock_ = std::unique_lock(*gpu.device);
    gpu.device->follow(reinterpret_cast<void*>(stream));
    pool.device = gpu.device;
}

}  // namespace lantern
