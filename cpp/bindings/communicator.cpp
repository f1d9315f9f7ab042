// A communicator over any transport that Python supplies, so the build needs no MPI.
#include "bindings/callbacks.hpp"

namespace conjgrad {
namespace {

using Slot = Communicator::Slot;

// `all_reduce` takes the slots as an array of complex numbers, and reduces it in place.
std::unique_ptr<Communicator> make_communicator(py::object all_reduce) {
  const auto on_slots = [all_reduce](std::span<Slot> slots) {
    const py::gil_scoped_acquire gil;
    all_reduce(py::array_t(slots.size(), reinterpret_cast<std::complex<double>*>(slots.data()),
                           py::none()));
  };
  return std::make_unique<Communicator>(on_slots, check_signals);
}

// The reduction, in the form of a user-defined MPI operation.
void merge_slots(const py::buffer& from, const py::buffer& into, const py::object&) {
  const py::buffer_info source = from.request(), target = into.request(true);
  const auto count =
      std::min(source.size * source.itemsize, target.size * target.itemsize) / sizeof(Slot);
  for (std::size_t i = 0; i < count; ++i) {
    static_cast<Slot*>(target.ptr)[i].merge(static_cast<const Slot*>(source.ptr)[i]);
  }
}

}  // namespace

void register_communicator(py::module_& module) {
  py::register_local_exception<RankFailed>(module, "RankFailed");
  module.def("merge_slots", &merge_slots);
  py::class_<Communicator>(module, "Communicator")
      .def(py::init(&make_communicator))
      .def_readwrite("whole_size", &Communicator::whole_size)
      .def_readwrite("offset", &Communicator::offset)
      .def("any", &Communicator::any)
      .def("fail", &Communicator::fail);
}

}  // namespace conjgrad
