// A view of someone else's data, a row to an example, read in whatever form it is stored.
#pragma once

#include "matrix/views.hpp"

namespace conjgrad {

enum class EntryType { f64, f32, i64, i32, i16, i8, u16, u8 };

// Calls visit with a value of the stored type.
template <class Visit>
void visit_entry_type(EntryType type, const Visit& visit) {
  switch (type) {
    case EntryType::f64: return visit(double{});
    case EntryType::f32: return visit(float{});
    case EntryType::i64: return visit(std::int64_t{});
    case EntryType::i32: return visit(std::int32_t{});
    case EntryType::i16: return visit(std::int16_t{});
    case EntryType::i8: return visit(std::int8_t{});
    case EntryType::u16: return visit(std::uint16_t{});
    case EntryType::u8: return visit(std::uint8_t{});
  }
}

// A sparse table has a pattern; a dense one has just its shape.
struct Table : CsrPattern {
  const void* values = nullptr;
  EntryType type = EntryType::f64;
  // Of a dense table, in entries.
  Index row_stride = 0;
  Index column_stride = 0;
  // If given, an entry is read as (entry - shift[j]) * scale[j]. Sparse ones are not shifted.
  const double* shift = nullptr;
  const double* scale = nullptr;

  bool sparse() const { return starts != nullptr; }
};

// Some rows of a table: those listed, or else a range.
struct Selection {
  Index first = 0;
  Index count = 0;
  const Index* listed = nullptr;

  Index operator[](Index i) const { return listed ? listed[first + i] : first + i; }
  Selection part(Index begin, Index end) const { return {first + begin, end - begin, listed}; }
};

}  // namespace conjgrad
