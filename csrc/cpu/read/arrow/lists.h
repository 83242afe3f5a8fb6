// An Arrow column of lists that may differ in length.
#pragma once

#include "cpu/read/arrow/chunks.h"

#include <optional>
#include <vector>

namespace tc {

struct ArrowLists {
  struct Chunk {
    Block values;  // the items of all its lists, along the first axis
    size_t first_row, rows;
  };

  std::unique_ptr<ArrowChunks> memory;
  std::vector<Chunk> chunks;  // at least one, which may have no rows
  // For each row: where its items begin among its chunk's values, and how many it has.
  std::vector<int64_t> starts, lengths;
};

// Empty if the source's object is no such column, and no table of just one. Unlike read(), it
// drains a one-shot stream.
std::optional<ArrowLists> read_arrow_lists(const Source& source, const ReadOptions& options);

}  // namespace tc
