#include "cuda/lifetime/pending_memory.h"

#include "cpu/compat/cpython.h"

#include <mutex>

namespace tc::cuda {
namespace {

// How many holds each owner has, on all devices.
class HoldCounts {
 public:
  void change(PyObject* owner, int64_t by) {
    const std::lock_guard lock(mutex_);
    if ((counts_[owner] += by) == 0) counts_.erase(owner);
  }

  int64_t of(PyObject* owner) {
    const std::lock_guard lock(mutex_);
    return counts_.at(owner);
  }

 private:
  std::mutex mutex_;
  std::unordered_map<PyObject*, int64_t> counts_;
};
HoldCounts& hold_counts = *new HoldCounts;

}  // namespace

bool PendingMemory::add(const HeldBlock& block) {
  // Looking at every owner on every release would take quadratic time. So each release earns a
  // budget for it, and a large one earns more, so that much memory cannot pile up unseen.
  scan_budget_ += 32 + (block.buffer.size >> 16);
  if (!block.owner) return add_bytes(block), false;
  hold_counts.change(block.owner, 1);
  Owned& owned = owned_[block.owner];
  const bool is_new = owned.parts.empty();
  auto& part = owned.parts[{block.buffer.begin, block.buffer.size}];
  if (part.holds++ == 0) {
    part.block = block;
    if (owned.counted) add_bytes(block);
  }
  return is_new;
}

void PendingMemory::remove(const HeldBlock& block) {
  if (!block.owner) return remove_bytes(block);
  hold_counts.change(block.owner, -1);
  Owned& owned = owned_.at(block.owner);
  const auto part = owned.parts.find({block.buffer.begin, block.buffer.size});
  if (--part->second.holds > 0) return;
  if (owned.counted) remove_bytes(part->second.block);
  owned.parts.erase(part);
  if (owned.parts.empty()) owned_.erase(block.owner);
}

std::vector<PendingMemory::Question> PendingMemory::count_abandoned(
    const std::vector<HeldBlock>& latest) {
  std::vector<Question> questions;
  const auto look_at = [&](PyObject* owner, const Owned& owned) {
    if (owned.counted) return;
    const HeldBlock& any = owned.parts.begin()->second.block;
    if (!has_no_other_references(owner, hold_counts.of(owner) + any.own_references)) return;
    if (!any.is_in_use) return count(owner);
    questions.push_back({Ref::borrow(owner), any.is_in_use});
  };
  if (scan_budget_ >= std::ssize(owned_)) {
    scan_budget_ = 0;
    for (const auto& [owner, owned] : owned_) look_at(owner, owned);
    return questions;
  }
  for (const HeldBlock& block : latest) {
    const auto owned = owned_.find(block.owner);
    if (owned != owned_.end()) look_at(owned->first, owned->second);
  }
  return questions;
}

void PendingMemory::count(PyObject* owner) {
  const auto owned = owned_.find(owner);
  if (owned == owned_.end() || std::exchange(owned->second.counted, true)) return;
  for (const auto& [range, part] : owned->second.parts) add_bytes(part.block);
}

bool PendingMemory::counts(const HeldBlock& block) const {
  return !block.owner || owned_.at(block.owner).counted;
}

bool PendingMemory::over_cap(const NewOwners& new_owners) const {
  size_t buffers = buffers_.size();
  int64_t added = 0;
  bool other_arena = false;
  for (PyObject* owner : new_owners) {
    const auto owned = owned_.find(owner);
    if (owned == owned_.end() || owned->second.counted) continue;
    for (const auto& [range, part] : owned->second.parts) {
      if (buffers_.count(range.first)) continue;
      ++buffers;
      added += range.second;
      other_arena |= part.block.arena && !arenas_.count(part.block.arena);
    }
  }
  // Ignore large new owners. Otherwise a loop over slices of a large live array would always be
  // above the cap, and would wait for each small temporary.
  if (added > hold_cap() / 2) added = 0;
  return !buffers_.empty() && buffers > 1 &&
         (bytes_ + added > hold_cap() || arenas_.size() + other_arena > 1);
}

void PendingMemory::add_bytes(const HeldBlock& block) {
  Buffer& buffer = buffers_[block.buffer.begin];
  const int64_t growth = std::max<int64_t>(block.buffer.size - buffer.size, 0);
  buffer = {buffer.size + growth, buffer.holds + 1};
  bytes_ += growth;
  if (block.arena) ++arenas_[block.arena];
}

void PendingMemory::remove_bytes(const HeldBlock& block) {
  if (const auto buffer = buffers_.find(block.buffer.begin); --buffer->second.holds == 0) {
    bytes_ -= buffer->second.size;
    buffers_.erase(buffer);
  }
  if (block.arena && --arenas_[block.arena] == 0) arenas_.erase(block.arena);
}

}  // namespace tc::cuda
