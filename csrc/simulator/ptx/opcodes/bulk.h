#pragma once

#include "simulator/ptx/decode/decoder.h"

namespace sim::ptx {

// Decodes what follows `cp.async.bulk`.
void decode_bulk_copy(Decoder& decoder);

}  // namespace sim::ptx
