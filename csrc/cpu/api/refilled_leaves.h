// A leaf of a tree is shared with what its object gives. If several objects refill one buffer, all
// of their leaves would show the last one's values.
#pragma once

#include "cpu/read/source.h"
#include "cpu/tree/flat_tree.h"

#include <vector>

namespace tc {

class RefilledLeaves {
 public:
  // For an array that the user's code has given. Unless the leaf `shares` it, it is copied already.
  void add(size_t leaf, const Source& array, bool shares);

  // Reads the shared leaves that overlap another's memory once more. If their values turn out to
  // depend on which was read last, they become copies. `request` is what they were read with.
  void separate(FlatTree& tree, const Request& request);

 private:
  struct Entry {
    uintptr_t begin, end;
    size_t leaf;
    Ref object;
    bool shares;
  };

  static void separate(FlatTree& tree, std::vector<Entry> group, const Request& request);

  std::vector<Entry> entries_;
};

}  // namespace tc
