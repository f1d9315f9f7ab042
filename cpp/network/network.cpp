#include "network/network.hpp"

#include "base/cpu.hpp"

namespace conjgrad {

// passes.cpp is compiled once for each instruction set, in a namespace of that name.
#define CONJGRAD_DECLARE_PASSES(isa)                                         \
  namespace isa {                                                            \
  template <class T>                                                         \
  std::unique_ptr<Network<T>> passes(const Architecture&, const Table&, int, \
                                     std::function<void()>);                 \
  }
CONJGRAD_DECLARE_PASSES(baseline)
CONJGRAD_DECLARE_PASSES(avx2)
CONJGRAD_DECLARE_PASSES(avx512)

template <class T>
std::unique_ptr<Network<T>> Network<T>::on(const Architecture& architecture, const Table& inputs,
                                           int threads, std::function<void()> interrupt) {
  auto* make = baseline::passes<T>;
#ifdef __x86_64__
  if (instruction_set() == "avx2") make = avx2::passes<T>;
  if (instruction_set() == "avx512") make = avx512::passes<T>;
#endif
  return make(architecture, inputs, threads, std::move(interrupt));
}

template class Network<float>;
template class Network<double>;

namespace {

template <class T>
class NetworkObjective final : public Objective {
 public:
  NetworkObjective(Space& space, Budget& budget, const Architecture& architecture,
                   const Table& inputs, const Targets& targets, int threads)
      : space_(space),
        budget_(budget),
        network_(Network<T>::on(architecture, inputs, threads, [&budget] { budget.poll(); })),
        targets_(targets),
        x_(space.allocate()) {}

  Evaluation evaluate(const Point& point, const Vector& spare) override {
    if (point.direction) point.write(space_, x_);
    ++budget_.values;
    ++budget_.gradients;
    const T* const weights = entries<T>(point.direction ? x_ : point.x);
    const Selection rows = rows_.count > 0 ? rows_ : Selection{0, targets_.values.rows};
    const double loss = network_->loss(weights, targets_, rows, entries<T>(spare));
    return {loss, std::isfinite(loss) ? spare : nullptr};
  }

  void select(std::span<const Index> rows) override { rows_ = {0, std::ssize(rows), rows.data()}; }
  bool streams_rows() const override { return true; }

 private:
  Space& space_;
  Budget& budget_;
  std::unique_ptr<Network<T>> network_;
  Targets targets_;
  Vector x_;
  Selection rows_;
};

}  // namespace

std::unique_ptr<Objective> network_objective(Space& space, Budget& budget, const Architecture& net,
                                             const Table& x, const Targets& targets, int threads) {
  const Table &y = targets.values, &w = targets.weights;
  const bool numbered = net.loss == Loss::softmax && y.columns == 1;
  require(space.size() == net.size(), "the weights do not suit the network");
  require(x.rows > 0 && x.columns == net.widths.front() && y.rows == x.rows && !y.sparse() &&
              (numbered || y.columns == net.widths.back()) &&
              (!w.values || (w.rows == x.rows && w.columns == 1 && !w.sparse())),
          "the data do not suit the network");
  if (is_double(space.epsilon())) {
    return std::make_unique<NetworkObjective<double>>(space, budget, net, x, targets, threads);
  }
  return std::make_unique<NetworkObjective<float>>(space, budget, net, x, targets, threads);
}

}  // namespace conjgrad
