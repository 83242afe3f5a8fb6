// Counts the memory of one device's pending releases, for the cap. A buffer that is held twice
// counts once. A buffer that the program still has does not count, since its release would free
// nothing. Memory is "abandoned" once only holds refer to its owner.
#pragma once

#include "cuda/lifetime/held_block.h"

#include <map>
#include <unordered_map>
#include <vector>

namespace tc::cuda {

// The owners of one release that no other pending release had.
using NewOwners = c10::SmallVector<PyObject*, 2>;

class PendingMemory {
 public:
  // True if the block has an owner that is new here.
  bool add(const HeldBlock& block);
  void remove(const HeldBlock& block);

  // An abandoned owner whose library has to be asked whether the memory has other users.
  struct Question {
    Ref owner;
    PyObject* is_in_use;
  };

  // Starts to count the abandoned owners' memory, but returns those that need a Question. Looks at
  // the owners of `latest`, and at all owners when the budget allows. Needs the GIL.
  std::vector<Question> count_abandoned(const std::vector<HeldBlock>& latest);
  void count(PyObject* owner);
  bool counts(const HeldBlock& block) const;

  int64_t bytes() const { return bytes_; }

  // A single pending buffer never blocks the host. Buffers from two arenas do, because a small
  // slice may keep its whole allocation alive. The memory of `new_owners` is added although it is
  // still in use, since its last user may be an argument of the call that is under way.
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

  void add_bytes(const HeldBlock& block);
  void remove_bytes(const HeldBlock& block);

  std::unordered_map<PyObject*, Owned> owned_;     // by owner
  std::unordered_map<uintptr_t, Buffer> buffers_;  // those that count
  std::unordered_map<uintptr_t, int64_t> arenas_;  // with the number of counted blocks in each
  int64_t bytes_ = 0;
  int64_t scan_budget_ = 0;  // how many owners count_abandoned() may look at
};

}  // namespace tc::cuda
