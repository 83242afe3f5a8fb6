// An export's __arrow_c_array__.
#include "cpu/copy/engine.h"
#include "cpu/core/arrow_abi.h"
#include "cpu/core/error.h"
#include "cpu/export/export_object.h"
#include "cpu/materialize/allocate.h"
#include "cpu/materialize/join.h"
#include "cpu/read/arrow/format.h"

#include <limits>

namespace tc {
namespace {

// A structure of ours, which is released here unless a consumer has moved it out.
template <class Struct>
struct Offered : Struct {
  Offered() : Struct{} {}
  Offered(const Offered&) = delete;
  ~Offered() {
    if (this->release) this->release(this);
  }
};

// The private data of a structure. A child has private data of its own, since a consumer may move
// the child out and release it separately, on any thread.
struct SchemaData {
  std::string format, metadata;
  Offered<ArrowSchema> child;
  ArrowSchema* children[1] = {&child};
};

struct ArrayData {
  Owner owner;
  const void* buffers[2] = {};
  Offered<ArrowArray> child;
  ArrowArray* children[1] = {&child};
};

template <class Data, class Struct>
Data& attach(Struct& to) {
  auto* data = new Data;
  to.private_data = data;
  to.children = data->children;
  to.release = [](Struct* self) {
    delete static_cast<Data*>(self->private_data);
    self->release = nullptr;
  };
  return *data;
}

std::string tensor_metadata(IntArrayRef shape) {
  std::string sizes, metadata;
  for (const int64_t length : shape) sizes += (sizes.empty() ? "" : ",") + std::to_string(length);
  const auto number = [&](size_t value) {
    const auto narrow = static_cast<int32_t>(value);
    metadata.append(reinterpret_cast<const char*>(&narrow), sizeof narrow);
  };
  const auto pair = [&](std::string_view key, std::string_view value) {
    for (const std::string_view string : {key, value}) number(string.size()), metadata += string;
  };
  number(2);
  pair("ARROW:extension:name", "arrow.fixed_shape_tensor");
  pair("ARROW:extension:metadata", "{\"shape\":[" + sizes + "]}");
  return metadata;
}

void describe(ArrowSchema& schema, const char* format, const char* name, IntArrayRef row_shape) {
  SchemaData& data = attach<SchemaData>(schema);
  schema.format = format;
  schema.name = name;
  schema.flags = kArrowFlagNullable;  // as in pyarrow's own types, which must compare equal
  if (row_shape.empty()) return;
  data.format = "+w:" + std::to_string(count_elements(row_shape));
  data.metadata = tensor_metadata(row_shape);
  schema.format = data.format.c_str();
  schema.metadata = data.metadata.data();
  schema.n_children = 1;
  describe(data.child, format, "item", {});
}

// Arrow has no strides, and keeps bools eight to a byte.
ForeignView as_arrow_values(PyObject* self) {
  const ForeignView& view = exported_view(self);
  const bool bools = view.dtype == ScalarType::Bool;
  if (view.c_contiguous() && !bools) return view.borrowed_from(self);
  ForeignView packed = owning_view(allocate_staging(view.shape, view.dtype, c10::kCPU, {}));
  copy_on_host(copy_job(view, packed.data, view.dtype));
  const int64_t count = bools ? count_elements(view.shape) : 0;
  if (count == 0) return packed;
  ForeignView bits =
      owning_view(allocate_staging((count + 7) / 8, ScalarType::Byte, c10::kCPU, {}));
  for (int64_t i = 0; i < count; i += 8) {
    uint64_t bytes = 0;
    std::memcpy(&bytes, packed.data + i, count - i < 8 ? count - i : 8);
    // The product has the lowest bit of each of the eight bytes in its top byte.
    bits.data[i / 8] = static_cast<char>(bytes * 0x0102040810204080u >> 56);
  }
  return bits;
}

void hand_over(ArrowArray& array, PyObject* self) {
  const ForeignView& view = exported_view(self);
  ArrowArray* flat = &array;
  if (view.shape.size() > 1) {
    ArrayData& lists = attach<ArrayData>(array);
    array.length = view.shape[0];
    array.n_buffers = array.n_children = 1;
    array.buffers = lists.buffers;
    flat = &lists.child;
  }
  alignas(64) static const char nothing[64] = {};
  ForeignView values = as_arrow_values(self);
  ArrayData& data = attach<ArrayData>(*flat);
  data.buffers[1] = values.empty() ? nothing : values.data;
  data.owner = values.take_owner();
  flat->length = count_elements(view.shape);
  flat->n_buffers = 2;
  flat->buffers = data.buffers;
}

// The capsule releases the structure unless a consumer has taken it.
template <class Struct>
Ref arrow_capsule(std::unique_ptr<Offered<Struct>> owned, const char* name) {
  Ref capsule = checked(PyCapsule_New(owned.get(), name, [](PyObject* self) {
    delete static_cast<Offered<Struct>*>(PyCapsule_GetPointer(self, PyCapsule_GetName(self)));
  }));
  owned.release();
  return capsule;
}

}  // namespace

void check_arrow_fits(const ForeignView& view) {
  const DType& row = *find_exported_dtype(view.dtype);
  if (!view.device.is_cpu())
    refuse(PyExc_AttributeError, "an export on ", view.device, " has no __arrow_c_array__");
  if (!arrow_format(view.dtype))
    refuse(PyExc_AttributeError, "Arrow has no ", row.name, kRemedy, "use DLPack");
  if (view.shape.empty())
    refuse(PyExc_AttributeError, "an Arrow array needs an axis", kRemedy, "add one");
  if (count_elements(IntArrayRef(view.shape).slice(1)) > std::numeric_limits<int32_t>::max())
    refuse(PyExc_AttributeError, "a row of an Arrow array has under 2**31 values", kRemedy,
           "reshape it");
}

Ref export_arrow_array(PyObject* self) {
  const ForeignView& view = exported_view(self);
  auto schema = std::make_unique<Offered<ArrowSchema>>();
  auto array = std::make_unique<Offered<ArrowArray>>();
  describe(*schema, arrow_format(view.dtype), "", IntArrayRef(view.shape).slice(1));
  hand_over(*array, self);
  return checked(PyTuple_Pack(2, arrow_capsule(std::move(schema), "arrow_schema").get(),
                              arrow_capsule(std::move(array), "arrow_array").get()));
}

}  // namespace tc
