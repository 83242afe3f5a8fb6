#include "cpu/core/dtype.h"

#include <array>

namespace tc {
namespace {

#define TC_ROW(Cpp, Scalar, name, kind, code) {ScalarType::Scalar, name, kind, code, sizeof(Cpp)},
constexpr DType kTable[] = {TC_FOR_EACH_DTYPE(TC_ROW)};
#undef TC_ROW
constexpr DType kPacked{
    ScalarType::Float4_e2m1fn_x2, "float4_e2m1fn_x2", 0, kDLFloat4_e2m1fn, 1, 2};

template <class Matches>
const DType* find_row(Matches matches) {
  for (const DType& row : kTable) {
    if (matches(row)) return &row;
  }
  return nullptr;
}

ScalarType promote_integers(const DType& a, const DType& b) {
  if (a.kind == b.kind) return a.size > b.size ? a.scalar : b.scalar;
  const DType& with_sign = a.kind == 'i' ? a : b;
  const DType& without = a.kind == 'i' ? b : a;
  const DType* both = find_dtype_by_kind('i', std::max<int>(with_sign.size, 2 * without.size));
  return both ? both->scalar : ScalarType::Undefined;
}

}  // namespace

const DType* find_dtype(ScalarType scalar) {
  static constexpr auto kByScalar = [] {
    std::array<const DType*, static_cast<size_t>(ScalarType::NumOptions)> rows{};
    for (const DType& row : kTable) rows[static_cast<size_t>(row.scalar)] = &row;
    return rows;
  }();
  return kByScalar[static_cast<size_t>(scalar)];
}

const DType* find_dtype(std::string_view name) {
  return find_row([=](const DType& row) { return row.name == name; });
}

const DType* find_dtype_by_kind(char kind, int64_t size) {
  return find_row([=](const DType& row) { return kind && row.kind == kind && row.size == size; });
}

const DType* find_dtype(DLDataType dlpack) {
  const auto matches = [=](const DType& row) {
    const DLDataType own = row.dlpack();
    return own.code == dlpack.code && own.bits == dlpack.bits && own.lanes == dlpack.lanes;
  };
  return matches(kPacked) ? &kPacked : find_row(matches);
}

const DType* find_exported_dtype(ScalarType scalar) {
  return is_packed(scalar) ? &kPacked : find_dtype(scalar);
}

std::string dtype_name(ScalarType scalar) {
  const DType* row = find_dtype(scalar);
  return "torch." + std::string(row ? row->name : c10::getDtypeNames(scalar).first);
}

ScalarType promote(ScalarType a, ScalarType b) {
  if (a == b) return a;
  const DType *first = find_dtype(a), *second = find_dtype(b);
  if (!first || !second) return ScalarType::Undefined;
  if (a == ScalarType::Bool) return b;
  if (b == ScalarType::Bool) return a;
  if (c10::isFloat8Type(a) || c10::isFloat8Type(b)) return ScalarType::Undefined;
  const bool a_integer = c10::isIntegralType(a, false), b_integer = c10::isIntegralType(b, false);
  if (a_integer && b_integer) return promote_integers(*first, *second);
  if (a_integer || b_integer) return a_integer ? b : a;
  return c10::promoteTypes(a, b);
}

}  // namespace tc
