// What the tables of all libraries have in common.
#pragma once

#include "cpu/read/source.h"

namespace tc {

// Gives the source the form Parts, for a table whose strips are complete. `wanted` is the dtype
// that the caller has asked for.
void describe_table(Source& source, std::unique_ptr<Parts> table, int64_t rows, int64_t width,
                    std::optional<ScalarType> wanted);

// Gives the source the form Parts. Its view has the dtype and the shape already.
void describe_parts(Source& source, std::unique_ptr<Parts> parts);

}  // namespace tc
