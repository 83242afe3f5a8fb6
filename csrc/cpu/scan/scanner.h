// The walk behind scan.h. scanner.cpp has it, and scanner_iterator.cpp what an iterator adds.
#pragma once

#include "cpu/copy/cast.h"
#include "cpu/materialize/assemble.h"
#include "cpu/scan/alike.h"
#include "cpu/scan/growing_buffer.h"
#include "cpu/scan/number.h"
#include "cpu/scan/promotion.h"
#include "cpu/scan/runs.h"
#include "cpu/scan/scan.h"

namespace tc {

// The first leaf's dtype is taken as the result's. If a later one widens it, the pass goes on
// without writing, to learn the final dtype, and a second pass writes.
//
// An iterator allows no second pass. Its values are stored in a dtype that loses nothing, which
// widens in place, and are cast to the result's at the end.
class Scanner {
 public:
  Scanner(const Request& request, Purpose purpose, Assembly& out, Part* part = nullptr);
  void run(PyObject* data);
  void run_iterator(PyObject* iterator);

 private:
  struct Ragged : Refusal {
    using Refusal::Refusal;
  };

  // The state of run_iterator().
  struct Growing {
    Growing() {}  // clang cannot tell that there is a default one before Scanner is complete
    GrowingBuffer buffer;
    int64_t expected_items = 0;
    bool needs_doubles = false;  // it has met a number that its natural dtype does not hold
    bool met_huge = false;       // an int beyond 64 bits
    bool met_integer = false;    // a Python int
    // The runs of elements that arrays have given, whose casts are not checked as numbers' are.
    std::vector<std::pair<int64_t, int64_t>> of_arrays;
    std::optional<Refusal> if_kept;  // the error, should the result's dtype stay an integer
  };

  void start();
  void run_passes(PyObject* data);
  void finish();

  void adopt_dtype(ScalarType dtype);
  void note_dtype(ScalarType natural);
  void note_unit(PyObject* unit, size_t depth);
  Refusal misfit(PyObject* object, const Number& number, size_t depth) const;
  // Where the next elements go. A pass that does not write gets room for one run.
  char* slot() { return C10_LIKELY(data_) ? data_ + filled_ * size_ : first_slot(); }
  char* first_slot();
  void tick(int64_t work);
  void before_user_code();

  void visit(PyObject* node, size_t depth);
  void visit_sequence(PyObject* sequence, size_t depth);
  bool visit_blocks(PyObject* sequence, size_t depth);
  void visit_items(PyObject* items, int64_t first, size_t depth);
  bool was_checked(PyObject* item, size_t depth, int64_t each);
  int64_t write_run(PyObject* const* items, int64_t count, size_t depth, int64_t each);
  void visit_number(PyObject* object, size_t depth);
  bool visit_range(PyObject* range, int64_t length);
  void visit_array(Source& source, size_t depth);
  void add_array(Source& source);
  void add_piece(Source& source, bool through_aten);

  int64_t take_numbers(PyObject* iterator, Ref& item);
  void grow();
  void widen_storage();
  void note_array_elements(int64_t count);
  void check_narrowing(ScalarType dtype) const;
  void finish_growing();

  [[noreturn]] void ragged(size_t depth, const std::string& found, bool whole_shape = false) const;
  [[noreturn]] void changed(size_t depth) const;
  size_t ndim() const { return out_.shape.size(); }
  IntArrayRef shape_at(size_t depth) const { return IntArrayRef(out_.shape).slice(depth); }

  const Request& request_;
  const Purpose purpose_;
  Assembly& out_;
  Part* const part_;
  Cursor cursor_;
  const c10::Device device_;
  Promotion promotion_;
  KnownTypes known_;
  Ref other_number_;  // a type whose instances are all read as numbers, such as Fraction
  std::optional<AlikeArrays> ndarrays_, tensors_;
  NumberLoop numbers_ = nullptr;
  char* data_ = nullptr;
  int64_t size_ = 0;    // of an element
  int64_t filled_ = 0;  // in elements
  int64_t work_ = 0;
  size_t pending_ = 0;  // the first piece that has not been set aside
  bool writing_ = false, widened_ = false, met_number_ = false, skip_numbers_ = false;
  // Lists that a pass which writes nothing has been through, with their depths.
  std::optional<std::unordered_map<PyObject*, std::pair<Ref, size_t>>> checked_;
  std::optional<Refusal> misfit_;
  std::optional<Growing> growing_;
  alignas(16) char scratch_[kRunLength * kLargestItem];
};

}  // namespace tc
