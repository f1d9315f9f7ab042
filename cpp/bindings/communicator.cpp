// A team over any transport that Python supplies, so the build needs no MPI.
#include "bindings/callbacks.hpp"
#include "bindings/source.hpp"
#include "problem/distributed.hpp"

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

// With `add_up`, a sum of terms; with None, a function of sliced variables.
class Shares final : public Source {
 public:
  Shares(Source& share, Communicator& comm, double weight, py::object add_up)
      : share_(share), comm_(comm), weight_(weight), add_up_(std::move(add_up)) {}

  std::unique_ptr<Objective> objective(const Arrays& arrays, Budget& budget, int threads) override {
    auto share = share_.objective(arrays, budget, threads);
    if (add_up_.is_none()) {
      return std::make_unique<SlicedObjective>(arrays.space(), comm_, std::move(share));
    }
    const auto add_up = [this, &arrays](const Vector& gradient) {
      const py::gil_scoped_acquire gil;
      add_up_(arrays.view(gradient));
    };
    return std::make_unique<SummedObjective>(arrays.space(), comm_, std::move(share), weight_,
                                             add_up);
  }
  bool interpreted() const override { return share_.interpreted(); }

 private:
  Source& share_;
  Communicator& comm_;
  double weight_;
  py::object add_up_;
};

}  // namespace

void register_communicator(py::module_& module) {
  py::register_local_exception<RankFailed>(module, "TeammateFailed");
  module.def("merge_slots", &merge_slots);
  py::class_<Communicator>(module, "Team", py::module_local())
      .def(py::init(&make_communicator))
      .def_readwrite("whole_size", &Communicator::whole_size)
      .def_readwrite("offset", &Communicator::offset)
      .def("any", &Communicator::any)
      .def("fail", &Communicator::fail);
  py::class_<Shares, Source>(module, "Shares", py::module_local())
      .def(py::init<Source&, Communicator&, double, py::object>(), py::keep_alive<1, 2>(),
           py::keep_alive<1, 3>());
}

}  // namespace conjgrad
