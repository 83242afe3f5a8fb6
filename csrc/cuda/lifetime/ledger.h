// Counts the foreign memory that waits for its release. A buffer that is held twice counts once.
// One that the program keeps alive anyway does not count, since its release would free nothing.
#pragma once

#include "cuda/lifetime/footprint.h"

#include <map>
#include <unordered_map>
#include <vector>

namespace tc::cuda {

// The keepers that one release has brought into the ledger.
using Newcomers = c10::SmallVector<PyObject*, 2>;

class Ledger {
 public:
  // True if the footprint has a keeper that the ledger did not know.
  bool add(const Footprint& footprint);
  void remove(const Footprint& footprint);

  // A keeper that only holds refer to, and the function that knows of its memory's other users.
  struct Question {
    Ref keeper;
    PyObject* is_in_use;
  };

  // Counts the memory of the keepers that only holds refer to, and returns those of them whose
  // library has to be asked first. It looks at the `latest`, and now and then at all. Needs the
  // GIL.
  std::vector<Question> count_abandoned(const std::vector<Footprint>& latest);
  void count(PyObject* keeper);
  bool counts(const Footprint& footprint) const;

  int64_t bytes() const { return bytes_; }

  // A single pending buffer never blocks the host. Buffers from two arenas do, because a small
  // slice may keep its whole allocation alive. Newcomers take part although they are in use, since
  // that may be only as the arguments of the call that is under way.
  bool over_cap(const Newcomers& newcomers) const;

 private:
  struct Buffer {
    int64_t size = 0, holds = 0;
  };
  struct Claim {
    struct Part {
      Footprint footprint;
      int64_t holds = 0;
    };
    std::map<std::pair<uintptr_t, int64_t>, Part> parts;  // by address and size
    bool counted = false;
  };

  void charge(const Footprint& footprint);
  void refund(const Footprint& footprint);

  std::unordered_map<PyObject*, Claim> claims_;    // by keeper
  std::unordered_map<uintptr_t, Buffer> buffers_;  // those that count
  std::unordered_map<uintptr_t, int64_t> arenas_;  // with the number of charges in each
  int64_t bytes_ = 0;
  int64_t affordable_ = 0;  // how many claims count_abandoned() may look at
};

}  // namespace tc::cuda
