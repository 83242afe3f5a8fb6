// Shares read-only host memory until the first write.
#pragma once

#include <c10/core/StorageImpl.h>

namespace tc {

template <class Storage>
concept HasMaterializer = requires { &Storage::set_materializer; };

// Whether this torch runs a hook before any mutable access to a storage.
constexpr bool kHasCopyOnWrite = HasMaterializer<c10::StorageImpl>;

// Without kHasCopyOnWrite the storage is copied at once. The plan allows that only where the copy
// is a private mapping, which costs nothing.
void copy_on_first_write(c10::StorageImpl& storage);

}  // namespace tc
