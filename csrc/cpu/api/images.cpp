// What the package's image_to_tensor() builds on.
#include "cpu/api/convert.h"
#include "cpu/api/functions.h"
#include "cpu/copy/engine.h"
#include "cpu/device/cuda.h"
#include "cpu/materialize/allocate.h"
#include "cpu/materialize/join.h"
#include "cpu/materialize/load.h"
#include "cpu/materialize/value_checks.h"
#include "cpu/plan/plan.h"
#include "cpu/read/unit.h"
#include "cpu/scan/naming.h"
#include "cpu/scan/object_array.h"
#include "cpu/scan/pending.h"

namespace tc {
namespace {

Source read_image(PyObject* image, const Request& request) {
  // Its own dtype decides how the pixels are scaled and checked, so no reader is to cast them.
  ReadOptions options = request;
  options.dtype.reset();
  Source source(image);
  read_for_scan(source, options);
  if (source.form == Form::OneShot) load(source);
  if (!source.python_data()) return source;
  check_is_image(source);
  // An object array has no shape and no dtype until its items have been read.
  source.replacement = convert(source, in_place_request());
  source.form = Form::Tensor;
  return source;
}

// Writes each image straight into its place. They are host views whose plans have one dtype.
at::Tensor write_images(const std::vector<Source>& images, const std::vector<Plan>& plans,
                        const Request& request) {
  const ScalarType dtype = plans[0].dtype;
  Dims shape = moved(image_shape(images[0]), 2, 0);
  const Dims strides = moved(c_strides(shape, item_size(dtype)), 0, 2);
  const int64_t image_bytes = count_elements(shape) * item_size(dtype);
  shape.insert(shape.begin(), static_cast<int64_t>(images.size()));
  at::Tensor result = allocate_staging(shape, dtype, plans[0].device, request);
  char* dst = static_cast<char*>(result.mutable_data_ptr());
  for (size_t i = 0; i < images.size(); ++i) {
    const ForeignView& view = images[i].view;
    CopyJob job = copy_job(view, dst + i * image_bytes, dtype,
                           Dims(strides.begin(), strides.begin() + view.shape.size()));
    wait_for_downloads(view.data, plans[0].device, request.sync);
    job.unit_range = plans[i].unit_range;
    copy_on_host(std::move(job));
    check_signals();
  }
  return send_to(std::move(result), plans[0].device);
}

Ref convert_images(PyObject* list, const Request& request) {
  const Ref items = checked(PySequence_Tuple(list));
  const size_t count = PyTuple_GET_SIZE(items.get());
  if (count == 0) refuse(PyExc_ValueError, "image_to_tensor() needs at least one image");
  std::vector<Source> images;
  std::vector<Plan> plans;
  const auto at_image = [](size_t i, c10::function_ref<void()> work) {
    naming_errors([&] { return text("image[", i, "]"); }, work);
  };
  bool direct = true;
  CommonUnit unit;
  for (size_t i = 0, pending = 0; i < count; ++i) {
    PyObject* item = PyTuple_GET_ITEM(items.get(), i);
    if (runs_user_code(item)) {
      for (; pending < i; ++pending) set_aside(images[pending], request);
    }
    at_image(i, [&] {
      Source& image = images.emplace_back(read_image(item, request));
      check_same_shape(image, images[0]);
      check_pixels(image, request);
      const Plan& plan = plans.emplace_back(make_plan(image, request));
      direct &= image.form == Form::View && image.view.device.is_cpu() && !image.view.empty() &&
                !image.view.capsule && plan.dtype == plans[0].dtype && !plan.device.is_meta();
    });
    unit.expect(images[i].unit.get(), [&] { return text("image[", i, "]"); });
  }
  check_one_scale(plans, images);
  if (direct) return wrap_tensor(write_images(images, plans, request));
  const Ref planes = checked(PyList_New(0));
  for (size_t i = 0; i < count; ++i) {
    at_image(i, [&] {
      checked(PyList_Append(planes.get(), carry_out(images[i], plans[i], request).get()));
    });
  }
  return convert(planes.get(), in_place_request());
}

// image_to_tensor() of any array, or a list of them.
TC_FUNCTION(image_planes, "image_to_tensor(image, dtype=None, device=None)", Request& request,
            PyObject* image) {
  request.as_image = true;
  if (PyList_CheckExact(image)) return convert_images(image, request);
  Source source = read_image(image, request);
  check_pixels(source, request);
  return convert(source, request);
}

// Raise if the dtype cannot hold a pixel.
TC_INTERNAL(void, check_pixels, PyObject* image, Optional dtype) {
  Request request;
  request.dtype = parse_dtype(dtype);
  Source source = read_image(image, {});
  check_pixels(source, request);
}

}  // namespace
}  // namespace tc
