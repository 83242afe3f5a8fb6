// Shares read-only host memory until the first write.
#pragma once

#include <c10/core/StorageImpl.h>

#include <type_traits>

namespace tc {

template <class Storage, class = void>
inline constexpr bool kHasMaterializer = false;
template <class Storage>
inline constexpr bool kHasMaterializer<Storage, std::void_t<decltype(&Storage::set_materializer)>> =
    true;

// Whether this torch runs a hook before any mutable access to a storage.
constexpr bool kHasCopyOnWrite = kHasMaterializer<c10::StorageImpl>;

// Without kHasCopyOnWrite the storage is copied at once. The plan allows that only where the copy
// is a private mapping, which costs nothing.
void copy_on_first_write(c10::StorageImpl& storage);

}  // namespace tc
