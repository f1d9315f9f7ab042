#include "cholesky/factor.hpp"

namespace conjgrad {

template <class T>
void CholeskyFactor<T>::assemble(const Panel& panel, Column begin, Column end,
                                 const ReadColumn& read, const Column* place) {
  for (Index j = begin; j < end; ++j) {
    T* const column = &values_[panel.values + j * panel.height];
    std::fill_n(column, panel.height, 0);
    read(panel.first + j, place, column);
  }
}

// Subtracts the earlier panels' products from rows [begin, end) of this one.
template <class T>
void CholeskyFactor<T>::update(Column p, Column begin, Column end, const Column* place,
                               const Maps& maps) {
  const Panel& target = pattern.panels[p];
  const Column* const own = pattern.rows_of(target);
  for (Index s = pattern.source_starts[p]; s < pattern.source_starts[p + 1]; ++s) {
    const auto [q, left, right] = pattern.sources[s];
    const Panel& source = pattern.panels[q];
    const Column *const rows = pattern.rows_of(source), *const last = rows + source.height;
    if (last[-1] < own[begin]) continue;
    const Column* const from =
        begin == 0 ? rows + left : std::lower_bound(rows + left, last, own[begin]);
    const Column* const to = end == target.height ? last : std::lower_bound(from, last, own[end]);
    if (from == to) continue;
    const Index m = to - from, n = right - left;
    for (Index i = 0; i < m; ++i) maps.rows[i] = place[from[i]];
    for (Index j = 0; j < n; ++j) maps.columns[j] = rows[left + j] - target.first;
    const T* const L = &values_[source.values];
    kernels_.subtract_product({&values_[target.values],
                               target.height,
                               {L + (from - rows), 1, source.height},
                               {L + left, 1, source.height},
                               m,
                               n,
                               source.width,
                               maps.rows.data(),
                               maps.columns.data(),
                               from - rows - left});
  }
}

template <class T>
bool CholeskyFactor<T>::factor(const ReadColumn& read, PivotRule rule, const Executor& executor) {
  if (!values_.data()) values_ = Buffer<T>(pattern.entries);
  const auto make_maps = [size = pattern.size()] {
    return Maps{Buffer<Column>(size), Buffer<Column>(size), Buffer<Column>(size)};
  };
  const auto find_places = [&](const Panel& panel, Column* place) {
    for (Column i = 0; i < panel.height; ++i) place[pattern.rows_of(panel)[i]] = i;
  };
  ScratchPool<Maps> scratch(make_maps);
  std::atomic<bool> sound = true;
  const auto factor_alone = [&](Column p, const Maps& maps) {
    const Panel& panel = pattern.panels[p];
    find_places(panel, maps.place.data());
    assemble(panel, 0, panel.width, read, maps.place.data());
    update(p, 0, panel.height, maps.place.data(), maps);
    if (!kernels_.factor(&values_[panel.values], panel.height, panel.height, panel.width, rule))
      sound = false;
  };
  executor.each(pattern.forests.size() - 1, [&](Index f) {
    scratch.use([&](const Maps& maps) {
      for (Column p = pattern.forests[f]; p < pattern.forests[f + 1] && sound; ++p)
        factor_alone(p, maps);
    });
  });

  const Maps shared = make_maps();
  for (Column p = pattern.forests.back(); p < std::ssize(pattern.panels) && sound; ++p) {
    const Panel& panel = pattern.panels[p];
    if (p % 64 == 0) executor.poll();
    const Index sources = pattern.source_starts[p + 1] - pattern.source_starts[p];
    if (panel.height * (panel.width + sources) < 3000 || panel.height <= 48) {
      factor_alone(p, shared);
      continue;
    }
    find_places(panel, shared.place.data());
    executor.ranges(panel.width, 1 + 16'384 / panel.height, [&](Index begin, Index end) {
      assemble(panel, begin, end, read, shared.place.data());
    });
    const Index block = 48 * std::clamp(panel.height / 256, 1, 8);
    executor.ranges(panel.height, block, [&](Index begin, Index end) {
      scratch.use([&](const Maps& maps) { update(p, begin, end, shared.place.data(), maps); });
    });
    T* const L = &values_[panel.values];
    if (!kernels_.factor(L, panel.height, panel.width, panel.width, rule)) return false;
    executor.ranges(panel.height - panel.width, 48, [&](Index begin, Index end) {
      kernels_.divide(L + panel.width + begin, panel.height, end - begin, L, panel.height,
                      panel.width);
    });
  }
  return sound;
}

template <class T>
bool CholeskyFactor<T>::factor(const Equilibrated& matrix, PivotRule rule,
                               const Executor& executor) {
  const auto read = [&, &A = matrix.A](Column j, const Column* place, T* out) {
    const Column row = pattern.order[j];
    const double scale = matrix.sign * matrix.scale[row];
    for (Index k = A.starts[row]; k < A.starts[row + 1]; ++k) {
      // What is above the diagonal lands on it, to be overwritten.
      const Column column = A.indices[k], i = std::max(pattern.rank[column], j);
      out[place[i]] = scale * A.values[k] * matrix.scale[column];
    }
    out[place[j]] = 1;
  };
  return factor(read, rule, executor);
}

template <class T>
template <int Width>
void CholeskyFactor<T>::solve(double* all, int threads) const {
  using Row = std::array<double, Width>;
  Row* const x = reinterpret_cast<Row*>(all);
  const auto add = [](Row& to, const Row& from) {
    for (int c = 0; c < Width; ++c) to[c] += from[c];
  };
  const Column forests = pattern.forests.size() - 1, top = pattern.forests.back();
  const Column count = pattern.panels.size();
  const Column first_at_top = top < count ? pattern.panels[top].first : pattern.size();
  const auto work_for = [&](Column begin, Column end) {
    Column height = 0;
    for (Column p = begin; p < end; ++p) height = std::max(height, pattern.panels[p].height);
    return Buffer<Row>(height);
  };

  // Forests that run side by side put off what they add to the top's rows.
  std::vector<std::vector<std::pair<Column, Row>>> deferred(threads > 1 ? forests : 0);
  const auto forward = [&](Column begin, Column end, Column forest) {
    const Buffer<Row> work = work_for(begin, end);
    const Column own_end = forest < std::ssize(deferred) ? first_at_top : pattern.size();
    for (const Panel& panel : std::span(pattern.panels).subspan(begin, end - begin)) {
      const Column* const rows = pattern.rows_of(panel);
      std::copy_n(x + panel.first, panel.width, work.data());
      std::fill(&work[panel.width], &work[panel.height], Row{});
      kernels_.forward(&values_[panel.values], panel.height, panel.width, work[0].data(), Width);
      std::copy_n(work.data(), panel.width, x + panel.first);
      Column i = panel.width;
      for (; i < panel.height && rows[i] < own_end; ++i) add(x[rows[i]], work[i]);
      for (; i < panel.height; ++i) deferred[forest].emplace_back(rows[i], work[i]);
    }
  };
  const auto backward = [&](Column begin, Column end) {
    const Buffer<Row> work = work_for(begin, end);
    for (Column p = end; p-- > begin;) {
      const Panel& panel = pattern.panels[p];
      const Column* const rows = pattern.rows_of(panel);
      for (Column i = 0; i < panel.height; ++i) work[i] = x[rows[i]];
      kernels_.backward(&values_[panel.values], panel.height, panel.width, work[0].data(), Width);
      std::copy_n(work.data(), panel.width, x + panel.first);
    }
  };
  const Executor executor{threads};
  executor.each(forests, [&](Index f) { forward(pattern.forests[f], pattern.forests[f + 1], f); });
  for (const auto& terms : deferred) {
    for (const auto& [row, term] : terms) add(x[row], term);
  }
  forward(top, count, forests);
  backward(top, count);
  executor.each(forests, [&](Index f) { backward(pattern.forests[f], pattern.forests[f + 1]); });
}

template <class T>
void CholeskyFactor<T>::solve(double* x, int width, int threads) const {
  if (pattern.entries < 50'000) threads = 1;
  width == 1 ? solve<1>(x, threads) : solve<kSolveWidth>(x, threads);
}

template class CholeskyFactor<float>;
template class CholeskyFactor<double>;

}  // namespace conjgrad
