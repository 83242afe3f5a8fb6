// The Arrow extension types that hold numbers: bool8, and the tensors of Arrow, Ray and Hugging
// Face. Any other may give its storage a meaning that a tensor would lose.
#include "cpu/core/error.h"
#include "cpu/read/arrow/column.h"

namespace tc {
namespace {

enum class Extension : uint8_t {
  Bools,        // bytes, of which any but 0 is true
  FlatLists,    // a list for each tensor, whose shape is in the metadata
  NestedLists,  // a level of lists for each axis
  ShapedRows,   // a record of `data` and `shape` for each tensor
};

constexpr std::pair<std::string_view, Extension> kExtensions[] = {
    {"arrow.bool8", Extension::Bools},
    {"arrow.fixed_shape_tensor", Extension::FlatLists},
    {"arrow.variable_shape_tensor", Extension::ShapedRows},
    {"ray.data.arrow_tensor", Extension::FlatLists},
    {"ray.data.arrow_tensor_v2", Extension::FlatLists},
    {"ray.data.arrow_variable_shaped_tensor", Extension::ShapedRows},
    {"datasets.features.features.Array2DExtensionType", Extension::NestedLists},
    {"datasets.features.features.Array3DExtensionType", Extension::NestedLists},
    {"datasets.features.features.Array4DExtensionType", Extension::NestedLists},
    {"datasets.features.features.Array5DExtensionType", Extension::NestedLists},
};

// Some releases of Ray pickle the shape. Loading a pickle from a file could run any code, so this
// only lists its opcodes, and returns null unless they spell integers in a tuple or a list.
Ref integers_in_pickle(PyObject* pickle) {
  constexpr std::string_view kStructure =
      " PROTO FRAME MARK EMPTY_TUPLE TUPLE TUPLE1 TUPLE2 TUPLE3 EMPTY_LIST APPEND APPENDS MEMOIZE"
      " BINPUT STOP ";
  Ref integers = checked(PyList_New(0));
  const Ref steps = call(import_attr("pickletools", "genops").get(), {pickle});
  while (const Ref step = next_item(steps.get())) {
    const Ref opcode = get_attr(PyTuple_GET_ITEM(step.get(), 0), TC_NAME("name"));
    const std::string name = utf8(opcode.get());
    if (name.rfind("BININT", 0) == 0) {
      checked(PyList_Append(integers.get(), PyTuple_GET_ITEM(step.get(), 1)));
    } else if (kStructure.find(" " + name + " ") == kStructure.npos) {
      return {};
    }
  }
  return integers;
}

// Null if the metadata is neither JSON nor a pickle of integers.
Ref parse_metadata(std::string_view metadata) {
  if (metadata.empty()) return checked(PyDict_New());
  const Ref bytes = checked(PyBytes_FromStringAndSize(metadata.data(), metadata.size()));
  try {
    if (metadata[0] == '\x80') return integers_in_pickle(bytes.get());
    return call(import_attr("json", "loads").get(), {bytes.get()});
  } catch (const PythonError&) {
    swallow_only(PyExc_ValueError);
    return {};
  }
}

// An item that is no size becomes -1.
Dims sizes_in(PyObject* list) {
  Dims sizes;
  for (Py_ssize_t i = 0; list && PyList_Check(list) && i < PyList_GET_SIZE(list); ++i) {
    sizes.push_back(std::max<int64_t>(PyLong_AsLongLong(PyList_GET_ITEM(list, i)), -1));
    PyErr_Clear();
  }
  return sizes;
}

bool is_shape(IntArrayRef shape) {
  return shape.size() < kMaxDims && std::find(shape.begin(), shape.end(), -1) == shape.end() &&
         size_fits(shape, sizeof(int64_t));
}

}  // namespace

const ArrowColumn::TensorType& ArrowColumn::tensor_type(const ArrowSchema& schema) {
  if (tensor_type_.metadata == schema.metadata) return tensor_type_;
  const Ref fields = parse_metadata(metadata_value(schema.metadata, "ARROW:extension:metadata"));
  if (!fields) malformed("its tensor metadata cannot be read");
  // Arrow has {"shape": shape}, Ray the bare shape, and Hugging Face [shape, dtype].
  PyObject *shape = fields.get(), *permutation = nullptr;
  if (PyDict_Check(shape)) {
    permutation = PyDict_GetItemString(shape, "permutation");
    shape = PyDict_GetItemString(shape, "shape");
  } else if (PyList_Check(shape) && PyList_GET_SIZE(shape) > 0 &&
             PyList_Check(PyList_GET_ITEM(shape, 0))) {
    shape = PyList_GET_ITEM(shape, 0);
  }
  return tensor_type_ = {schema.metadata, sizes_in(shape), sizes_in(permutation)};
}

void ArrowColumn::shape_as_tensor(ForeignView& view, IntArrayRef shape,
                                  IntArrayRef permutation) const {
  if (view.shape.size() != 2 || count_elements(shape) != view.shape[1])
    malformed("its tensor shape does not fit its list size");
  Dims axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) axes.push_back(static_cast<int64_t>(axis));
  if (!permutation.empty() &&
      !std::is_permutation(axes.begin(), axes.end(), permutation.begin(), permutation.end())) {
    malformed("its tensor permutation does not fit its shape");
  }
  const Dims strides = c_strides(shape, view.strides.pop_back_val());
  view.shape.pop_back();
  for (const int64_t axis : permutation.empty() ? IntArrayRef(axes) : permutation) {
    view.shape.push_back(shape[axis]);
    view.strides.push_back(strides[axis]);
  }
}

Block ArrowColumn::read_shaped_rows(const Rows& rows, IntArrayRef permutation) {
  if (rows.type.kind != ArrowType::Records) malformed("its tensors are no records");
  if (!has_children(rows.schema, 2)) malformed("its tensors need data and a shape");
  // A null tensor has no shape, so it cannot be filled.
  if (enter(rows.chunk, rows, 1, 2).bits) refuse_nulls();
  const Span fields{rows.first(), rows.length};
  ArrowColumn of_shapes(origin_, name_);
  of_shapes.part_ = "the shapes of ";
  const Block shapes = of_shapes.read(rows.child(1), fields);
  if (shapes.encoding || shapes.view.shape.size() != 2 ||
      !c10::isIntegralType(shapes.view.dtype, false))
    malformed("its tensor shapes are no plain integers");
  const Indices sizes{shapes.view.data, shapes.view.dtype};
  const int64_t ndim = shapes.view.shape[1];
  if (ndim >= kMaxDims) malformed("its tensors have too many axes");
  const auto shape_of_row = [&](int64_t row) {
    Dims shape(ndim, 0);
    for (int64_t axis = 0; row < rows.length && axis < ndim; ++axis)
      shape[axis] = std::max<int64_t>(sizes[row * ndim + axis], -1);
    return shape;
  };
  const Dims shape = shape_of_row(0);
  if (!is_shape(shape)) malformed("its tensor shape holds no size");
  for (int64_t row = 1; row < rows.length; ++row) {
    if (shape_of_row(row) == shape) continue;
    refuse(PyExc_ValueError, "ragged input: tensor ", row, " of ", what(), " has shape ",
           tuple_text(shape_of_row(row)), ", but tensor 0 has shape ", tuple_text(shape),
           Remedy::Pad);
  }
  list_length(rows.depth + 1) = count_elements(shape);
  Block block = read(rows.child(0), fields);
  shape_as_tensor(block.view, shape, permutation);
  return block;
}

Block ArrowColumn::read_extension(const Rows& rows, std::string_view name) {
  const auto* known = std::find_if(std::begin(kExtensions), std::end(kExtensions),
                                   [&](const auto& row) { return row.first == name; });
  if (known == std::end(kExtensions)) {
    refuse(PyExc_TypeError, what(), " has the Arrow extension type ", name, kRemedy,
           "convert its storage if that holds the numbers");
  }
  if (known->second == Extension::Bools) {
    Block block = read_storage(rows);
    if (block.view.dtype != ScalarType::Char) malformed("its bools are no bytes");
    block.view.dtype = ScalarType::Bool;
    block.view.nonzero_is_true = true;
    return block;
  }
  const TensorType type = tensor_type(rows.schema);
  if (known->second == Extension::ShapedRows) return read_shaped_rows(rows, type.permutation);
  // The type tells the lengths of the lists, also where there is none to measure.
  if (known->second == Extension::NestedLists) {
    for (size_t axis = 0; axis < type.shape.size() && axis < kMaxDims; ++axis) {
      if (type.shape[axis] >= 0)
        list_length(rows.depth + static_cast<int>(axis)) = type.shape[axis];
    }
    return read_storage(rows);
  }
  if (!is_shape(type.shape)) malformed("its tensor shape holds no size");
  list_length(rows.depth) = count_elements(type.shape);
  Block block = read_storage(rows);
  shape_as_tensor(block.view, type.shape, type.permutation);
  return block;
}

}  // namespace tc
