// A tree's tensor shares the array that its leaf's __array__ or the like returns. If several leaves
// refill one buffer for that, all of their tensors would show the last leaf's values.
#pragma once

#include "cpu/read/source.h"
#include "cpu/tree/flat_tree.h"

#include <vector>

namespace tc {

class RefilledLeaves {
 public:
  // Notes an array that the user's code returned. `shares` is false if the tensor is a copy of it.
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
