#include "cpu/plan/plan.h"

#include "cpu/core/error.h"

#include <c10/core/DefaultDtype.h>

namespace tc {

void plan_image(const Source& source, const Request& request, Plan& plan) {
  const IntArrayRef shape = array_shape(source);
  if (shape.size() < 2 || shape.size() > 4) {
    refuse(PyExc_ValueError, "an image has the axes (height, width) or (height, width, channels), ",
           "and a batch one more in front, but this ", source.name(), " has shape ",
           tuple_text(shape));
  }
  plan.appends_axis = shape.size() == 2;
  plan.move_to = shape.size() == 4 ? 1 : 0;
  plan.move_from = plan.move_to + 2;
  if (dtype_of(source) != ScalarType::Byte) return;
  plan.dtype = request.dtype.value_or(c10::get_default_dtype_as_scalartype());
  plan.unit_range = c10::isFloatingType(plan.dtype);
}

void check_is_image(const Source& source) {
  if (!source.is_plain_python()) return;
  refuse(PyExc_TypeError, "an image is a Pillow image or an array, not ", source.name(), kRemedy,
         "open a file with PIL.Image.open(), and give Python data its dtype with as_tensor()");
}

Dims image_shape(const Source& image) {
  Dims shape(array_shape(image));
  if (shape.size() == 2) shape.push_back(1);
  if (shape.size() == 3) return shape;
  refuse(PyExc_ValueError, "an image in a list has the axes (height, width) or (height, width, ",
         "channels), but this one has shape ", tuple_text(shape));
}

void check_same_shape(const Source& image, const Source& first) {
  if (image_shape(image) == image_shape(first)) return;
  refuse(PyExc_ValueError, "it has shape ", tuple_text(array_shape(image)),
         ", but image[0] has shape ", tuple_text(array_shape(first)), kRemedy,
         "give all images one size and one mode");
}

// Scaled pixels go from 0 to 1, and other integers up to their dtype's limit.
void check_one_scale(const std::vector<Plan>& plans, const std::vector<Source>& images) {
  std::optional<size_t> scaled, unscaled;
  ScalarType kept = ScalarType::Undefined;
  for (size_t i = 0; i < plans.size(); ++i) {
    if (plans[i].unit_range && !scaled) scaled = i;
    if (plans[i].unit_range || unscaled) continue;
    kept = dtype_of(images[i]);
    if (c10::isIntegralType(kept, false)) unscaled = i;
  }
  if (!scaled || !unscaled) return;
  refuse(PyExc_ValueError, "image[", std::max(*scaled, *unscaled), "]: the list has uint8 pixels, ",
         "which become 0 to 1, and ", dtype_name(kept), " pixels, which keep their values", kRemedy,
         "give all images one depth");
}

}  // namespace tc
