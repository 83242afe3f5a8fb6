#include "cuda/lifetime/ledger.h"

#include "cpu/compat/cpython.h"

#include <mutex>

namespace tc::cuda {
namespace {

// How many holds each keeper has, on all devices.
class HoldCounts {
 public:
  void change(PyObject* keeper, int64_t by) {
    const std::lock_guard lock(mutex_);
    if ((counts_[keeper] += by) == 0) counts_.erase(keeper);
  }

  int64_t of(PyObject* keeper) {
    const std::lock_guard lock(mutex_);
    return counts_.at(keeper);
  }

 private:
  std::mutex mutex_;
  std::unordered_map<PyObject*, int64_t> counts_;
};
HoldCounts& hold_counts = *new HoldCounts;

}  // namespace

bool Ledger::add(const Footprint& footprint) {
  // That keeps the time linear, and still looks at all claims before much memory is added.
  affordable_ += 32 + (footprint.buffer.size >> 16);
  if (!footprint.keeper) return charge(footprint), false;
  hold_counts.change(footprint.keeper, 1);
  Claim& claim = claims_[footprint.keeper];
  const bool is_new = claim.parts.empty();
  auto& part = claim.parts[{footprint.buffer.begin, footprint.buffer.size}];
  if (part.holds++ == 0) {
    part.footprint = footprint;
    if (claim.counted) charge(footprint);
  }
  return is_new;
}

void Ledger::remove(const Footprint& footprint) {
  if (!footprint.keeper) return refund(footprint);
  hold_counts.change(footprint.keeper, -1);
  Claim& claim = claims_.at(footprint.keeper);
  const auto part = claim.parts.find({footprint.buffer.begin, footprint.buffer.size});
  if (--part->second.holds > 0) return;
  if (claim.counted) refund(part->second.footprint);
  claim.parts.erase(part);
  if (claim.parts.empty()) claims_.erase(footprint.keeper);
}

std::vector<Ledger::Question> Ledger::count_abandoned(const std::vector<Footprint>& latest) {
  std::vector<Question> questions;
  const auto look_at = [&](PyObject* keeper, const Claim& claim) {
    if (claim.counted) return;
    const Footprint& any = claim.parts.begin()->second.footprint;
    if (!has_no_other_references(keeper, hold_counts.of(keeper) + any.own_references)) return;
    if (!any.is_in_use) return count(keeper);
    questions.push_back({Ref::borrow(keeper), any.is_in_use});
  };
  if (affordable_ >= std::ssize(claims_)) {
    affordable_ = 0;
    for (const auto& [keeper, claim] : claims_) look_at(keeper, claim);
    return questions;
  }
  for (const Footprint& footprint : latest) {
    const auto claim = claims_.find(footprint.keeper);
    if (claim != claims_.end()) look_at(claim->first, claim->second);
  }
  return questions;
}

void Ledger::count(PyObject* keeper) {
  const auto claim = claims_.find(keeper);
  if (claim == claims_.end() || std::exchange(claim->second.counted, true)) return;
  for (const auto& [range, part] : claim->second.parts) charge(part.footprint);
}

bool Ledger::counts(const Footprint& footprint) const {
  return !footprint.keeper || claims_.at(footprint.keeper).counted;
}

bool Ledger::over_cap(const Newcomers& newcomers) const {
  size_t buffers = buffers_.size();
  int64_t added = 0;
  bool other_arena = false;
  for (PyObject* keeper : newcomers) {
    const auto claim = claims_.find(keeper);
    if (claim == claims_.end() || claim->second.counted) continue;
    for (const auto& [range, part] : claim->second.parts) {
      if (buffers_.count(range.first)) continue;
      ++buffers;
      added += range.second;
      other_arena |= part.footprint.arena && !arenas_.count(part.footprint.arena);
    }
  }
  // Large newcomers would leave no room, and a loop over them would wait for each small temporary.
  if (added > hold_cap() / 2) added = 0;
  return !buffers_.empty() && buffers > 1 &&
         (bytes_ + added > hold_cap() || arenas_.size() + other_arena > 1);
}

void Ledger::charge(const Footprint& footprint) {
  Buffer& buffer = buffers_[footprint.buffer.begin];
  const int64_t growth = std::max<int64_t>(footprint.buffer.size - buffer.size, 0);
  buffer = {buffer.size + growth, buffer.holds + 1};
  bytes_ += growth;
  if (footprint.arena) ++arenas_[footprint.arena];
}

void Ledger::refund(const Footprint& footprint) {
  if (const auto buffer = buffers_.find(footprint.buffer.begin); --buffer->second.holds == 0) {
    bytes_ -= buffer->second.size;
    buffers_.erase(buffer);
  }
  if (footprint.arena && --arenas_[footprint.arena] == 0) arenas_.erase(footprint.arena);
}

}  // namespace tc::cuda
