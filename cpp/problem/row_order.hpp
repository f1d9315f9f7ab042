// Takes the rows of data in batches, each row once an epoch.
//
// A shuffled order is a keyed permutation of the numbers below a power of two, less those past the
// last row. It takes no memory, and depends on the seed and the epoch alone.
#pragma once

#include <array>
#include <bit>
#include <optional>

#include "driver/checkpoint.hpp"

namespace conjgrad {

struct BatchOptions {
  Index rows;
  Index size;
  std::optional<std::uint64_t> seed;  // with none, rows are taken in order

  Index per_epoch() const { return (rows + size - 1) / size; }
};

class RowOrder {
 public:
  explicit RowOrder(const BatchOptions& options)
      : options_(options),
        bits_(std::max<int>(std::bit_width<std::uint64_t>(options.rows - 1), 8)),
        batch_(options.size) {}

  bool between_epochs() const { return taken_ == 0; }

  // Valid until the next call.
  std::span<const Index> next() {
    const Index count = std::min(options_.size, options_.rows - taken_);
    const Keys keys = make_keys();
    for (Index found = 0; found < count;) {
      batch_[found] = options_.seed ? permute(counter_++, keys) : counter_++;
      found += batch_[found] < options_.rows;
    }
    if ((taken_ += count) == options_.rows) {
      taken_ = counter_ = 0;
      ++epoch_;
    }
    return std::span(batch_).first(count);
  }

  // Between epochs.
  void serialize(Archive& archive) { archive.number("batches.epoch", epoch_); }

  void serialize_position(Archive& archive) {
    archive.number("batches.rows_taken", taken_);
    archive.number("batches.counter", counter_);
    Index rows = options_.rows;
    archive.number("batches.rows", rows);
    Archive::expect(rows == options_.rows && taken_ >= 0 && taken_ < rows, "batches.rows");
    Archive::expect(options_.seed || counter_ == std::uint64_t(taken_), "batches.counter");
  }

 private:
  using Keys = std::array<std::uint64_t, 4>;

  // By SplitMix64's mixing function.
  Keys make_keys() const {
    Keys keys;
    for (std::size_t round = 0; round < keys.size(); ++round) {
      std::uint64_t key = options_.seed.value_or(0) + (4 * epoch_ + round + 1) * 0x9E3779B97F4A7C15;
      key = (key ^ (key >> 30)) * 0xBF58476D1CE4E5B9;
      key = (key ^ (key >> 27)) * 0x94D049BB133111EB;
      keys[round] = key ^ (key >> 31);
    }
    return keys;
  }

  // Each operation is one-to-one on numbers of this many bits.
  std::uint64_t permute(std::uint64_t number, const Keys& keys) const {
    for (const std::uint64_t key : keys) {
      number = (number * (key | 1) + (key >> 24)) & ((std::uint64_t{1} << bits_) - 1);
      number ^= number >> (bits_ / 2);
    }
    return number;
  }

  BatchOptions options_;
  int bits_;
  std::vector<Index> batch_;
  Index epoch_ = 0;
  Index taken_ = 0;
  std::uint64_t counter_ = 0;
};

}  // namespace conjgrad
