// What the tables of all libraries have in common.
#include "cpu/compat/numpy.h"
#include "cpu/read/readers.h"

#include <algorithm>

namespace tc {
namespace {

// NumPy's promotion keeps more than torch's: int64 and float32 make float64. It is not associative,
// so it gets all dtypes at once, sorted, lest the order of the columns decide the result.
ScalarType common_dtype(c10::SmallVector<ScalarType, 8> dtypes) {
  if (dtypes.size() < 2) return dtypes.empty() ? ScalarType::Double : dtypes[0];
  std::sort(dtypes.begin(), dtypes.end());
  c10::SmallVector<PyArray_Descr*, 8> all;
  for (const ScalarType dtype : dtypes) all.push_back(to_numpy_dtype(dtype));
  const Ref common =
      checked(reinterpret_cast<PyObject*>(PyArray_ResultType(0, nullptr, all.size(), all.data())));
  return from_numpy_dtype(reinterpret_cast<PyArray_Descr*>(common.get()), common.get());
}

}  // namespace

void describe_table(Source& source, std::unique_ptr<Parts> table, int64_t rows, int64_t width,
                    std::optional<ScalarType> wanted) {
  c10::SmallVector<ScalarType, 8> dtypes;
  for (int64_t i = 0; i < width; ++i) {
    const ScalarType dtype = table->strips[i].dtype;
    if (std::find(dtypes.begin(), dtypes.end(), dtype) == dtypes.end()) dtypes.push_back(dtype);
  }
  ScalarType dtype = common_dtype(dtypes);
  // Some callers join a table in its own dtype first, where a float would round the integers.
  if (dtypes.size() > 1 && !c10::isIntegralType(dtype, true) && wanted && find_dtype(*wanted))
    dtype = *wanted;
  source.view.dtype = dtype;
  source.view.shape = {rows, width};
  table->is_table = true;
  describe_parts(source, std::move(table));
}

void describe_parts(Source& source, std::unique_ptr<Parts> parts) {
  ForeignView& view = source.view;
  if (!size_fits(view.shape, item_size(view.dtype))) {
    refuse(PyExc_ValueError, "the data of this ", source.name(),
           " is malformed: its size overflows");
  }
  view.strides = c_strides(view.shape, item_size(view.dtype));
  source.parts = std::move(parts);
  source.form = Form::Parts;
}

}  // namespace tc
