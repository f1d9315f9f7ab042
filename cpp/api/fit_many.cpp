// Each fit runs on a fiber, which yields whenever it wants the model.
#include "api/fit_many.hpp"

#include "base/fiber.hpp"
#include "driver/executor.hpp"

namespace conjgrad {
namespace {

// A block has about this many residuals, so that the model's temporaries stay in cache.
constexpr Index kBlockEntries = 16'384, kLeastBlock = 4, kMostBlock = 512;

struct Job {
  ManyResiduals& model;
  const ManyProblems& problems;
  const Options& options;
  ManyOutcomes out = {};
  const Budget clock{};
  Index rows = 0;  // of each fit's residuals
  bool cancelled = false;
};

class Slot final : public Residuals {
 public:
  enum class Wants { a_fit, residuals, jacobian };

  explicit Slot(Job& job)
      : job_(job),
        space_(
            host_space(job.problems.parameters, 1, Workers::asleep, nullptr, job.model.single_x)) {}

  Numbers evaluate(Numbers x) override { return await(Wants::residuals, x); }
  bool has_jacobian() const override { return bool(job_.model.jacobian); }
  JacobianView jacobian(Numbers x) override {
    await(Wants::jacobian, x);
    const auto kept = std::make_shared<std::vector<double>>(std::move(answer));
    return {.rows = job_.rows, .columns = space_->size(), .dense = kept->data(), .owner = kept};
  }
  void attempt(const std::function<void()>& run) override {
    tentative = true;
    Residuals::attempt(run);
    tentative = false;
  }

  Fiber fiber{[this] { run(); }};
  Index fit = 0;
  Wants wants = Wants::a_fit;
  bool tentative = false;
  Numbers point;
  std::vector<double> answer;
  std::exception_ptr error;

 private:
  struct Cancelled {};

  Numbers await(Wants what, Numbers x) {
    wants = what, point = x;
    fiber.yield();
    if (job_.cancelled) throw Cancelled{};
    single_values = job_.model.single_values;
    return answer;
  }

  void run() noexcept {
    try {
      run_fit();
    } catch (const Cancelled&) {
    } catch (const std::invalid_argument&) {
      job_.out.status[fit] = Index(Status::not_finite);
    } catch (...) {
      error = std::current_exception();
    }
    wants = Wants::a_fit, tentative = false;
  }

  void run_fit() {
    const ManyProblems& problems = job_.problems;
    ManyOutcomes& out = job_.out;
    const Index size = problems.parameters, first = fit * size;
    const auto row_of = [&](Numbers all) {
      const Vector row = space_->allocate();
      HostEntries(*space_, row).write(all.subspan(first, size));
      return row;
    };
    Options options = job_.options;
    options.maxtime -= job_.clock.seconds();
    options.accept_noise = true;  // a pixel with no signal would cost as much as hundreds of others
    if (!problems.lower.empty()) options.bounds = {row_of(problems.lower), row_of(problems.upper)};
    const auto report = [&](const Fit& ended, bool) {
      const std::vector<double> spread = covariance(ended, *this, problems.absolute_sigma, 1);
      for (Index j = 0; j < size; ++j)
        out.standard_errors[first + j] = std::sqrt(spread[j * size + j]);
      std::ranges::copy(ended.x(), &out.x[first]);
    };
    const Outcome outcome = least_squares(*space_, *this, row_of(problems.x0), problems.loss,
                                          options, {.threads = 1}, report);
    out.status[fit] = Index(outcome.status), out.cost[fit] = outcome.value;
    out.iterations[fit] = outcome.iterations, out.evaluations[fit] = outcome.evaluations;
  }

  Job& job_;
  const std::unique_ptr<Space> space_;
};

// One call of the model, for all the slots that want it.
void serve(Job& job, std::span<Slot* const> slots, Slot::Wants wanted, bool tentative) {
  std::vector<Slot*> served;
  std::vector<Index> fits;
  std::vector<double> points;
  for (Slot* const slot : slots) {
    if (slot->wants != wanted || slot->tentative != tentative) continue;
    served.push_back(slot), fits.push_back(slot->fit);
    points.insert(points.end(), slot->point.begin(), slot->point.end());
  }
  if (served.empty()) return;
  const bool jacobian = wanted == Slot::Wants::jacobian;
  const Numbers answers =
      (jacobian ? job.model.jacobian : job.model.residuals)(fits, points, tentative);
  if (job.rows == 0) job.rows = answers.size() / fits.size();
  const Index length = job.rows * (jacobian ? job.problems.parameters : 1);
  require(length > 0 && answers.size() == length * fits.size(),
          "the model must return a row of one length for each fit");
  for (const double* row = answers.data(); Slot* const slot : served)
    slot->answer.assign(row, row + length), row += length;
}

}  // namespace

ManyOutcomes fit_many(ManyResiduals& model, const ManyProblems& problems, const Options& options,
                      const Context& context) {
  const Index count = problems.x0.size() / problems.parameters;
  require(options.maxfev > (model.jacobian ? 0 : 2 * problems.parameters),
          "maxfev is below the calls that the first Jacobian takes");
  Job job{model, problems, options};
  job.out = {{problems.x0.begin(), problems.x0.end()},
             std::vector(problems.x0.size(), kNaN),
             std::vector(count, kNaN),
             std::vector(count, Index(Status::max_time)),
             std::vector<Index>(count),
             std::vector<Index>(count)};
  Budget budget({}, context.interrupt);
  std::vector<std::unique_ptr<Slot>> slots;
  std::vector<Slot*> busy;
  try {
    for (Index next = 0;; budget.poll()) {
      const Index block = job.rows == 0
                              ? kLeastBlock
                              : std::clamp(kBlockEntries / job.rows, kLeastBlock, kMostBlock);
      while (std::ssize(slots) < std::min(block, count))
        slots.push_back(std::make_unique<Slot>(job));
      if (job.clock.seconds() >= options.maxtime) next = count;
      busy.clear();
      for (const auto& slot : slots) {
        if (slot->error) std::rethrow_exception(slot->error);
        const bool idle = slot->wants == Slot::Wants::a_fit;
        if (idle && next == count) continue;
        if (idle) slot->fit = next++;
        busy.push_back(slot.get());
      }
      if (busy.empty()) return std::move(job.out);
      Executor{context.threads}.ranges(busy.size(), 16, [&](Index begin, Index end) {
        for (Index k = begin; k < end; ++k) busy[k]->fiber.resume();
      });
      for (const auto wanted : {Slot::Wants::residuals, Slot::Wants::jacobian}) {
        for (const bool tentative : {false, true}) serve(job, busy, wanted, tentative);
      }
    }
  } catch (...) {
    job.cancelled = true;
    for (const auto& slot : slots) {
      if (slot->wants != Slot::Wants::a_fit) slot->fiber.resume();
    }
    throw;
  }
}

}  // namespace conjgrad
