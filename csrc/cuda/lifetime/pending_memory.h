// Counts the foreign memory that waits for its release. A buffer that is held twice counts once.
// One that the program keeps alive anyway does not count, since its release would free nothing.
#pragma once

#include "cuda/lifetime/held_block.h"

#include <map>
#include <unordered_map>
#include <vector>

namespace tc::cuda {

// The owners that one release has brought into the ledger.
using NewOwners = c10::SmallVector<PyObject*, 2>;

class PendingMemory {
 public:
  // True if the block has a owner that the ledger did not know.
  bool add(const HeldBlock& block);
  void remove(const HeldBlock& block);

  // A owner that only holds refer to, and the function that knows of its memory's other users.
  struct Question {
    Ref owner;
    PyObject* is_in_use;
  };

  // Counts the memory of the owners that only holds refer to, and returns those of them whose
  // library has to be asked first. It looks at the `latest`, and now and then at all. Needs the
  // GIL.
  std::vector<Question> count_abandoned(const std::vector<HeldBlock>& latest);
  void count(PyObject* owner);
  bool counts(const HeldBlock& block) const;

  int64_t bytes() const { return bytes_; }

  // A single pending buffer never blocks the host. Buffers from two arenas do, because a small
  // slice may keep its whole allocation alive. NewOwners take part although they are in use, since
  // that may be only as the arguments of the call that is under way.
  bool over_cap(const NewOwners& new_owners) const;

 private:
  struct Buffer {
    int64_t size = 0, holds = 0;
  };
  struct Owned {
    struct Part {
      HeldBlock block;
      int64_t holds = 0;
    };
    std::map<std::pair<uintptr_t, int64_t>, Part> parts;  // by address and size
    bool counted = false;
  };

  void charge(const HeldBlock& block);
  void refund(const HeldBlock& block);

  std::unordered_map<PyObject*, Owned> owned_;     // by owner
  std::unordered_map<uintptr_t, Buffer> buffers_;  // those that count
  std::unordered_map<uintptr_t, int64_t> arenas_;  // with the number of charges in each
  int64_t bytes_ = 0;
  int64_t affordable_ = 0;  // how many claims count_abandoned() may look at
};

}  // namespace tc::cuda
