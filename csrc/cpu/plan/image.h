// The rules for image_to_tensor().
#pragma once

#include "cpu/plan/plan.h"

namespace tc {

// The part of make_plan() that orders an image's axes and scales its pixels.
void plan_image(const Source& source, const Request& request, Plan& plan);

// Raises for plain Python data, which has no dtype to tell the range of its pixels.
void check_is_image(const Source& source);

// The (H, W, C) of one image of a list.
Dims image_shape(const Source& image);

// These raise unless the images of a list can be one batch.
void check_same_shape(const Source& image, const Source& first);
void check_one_scale(const std::vector<Plan>& plans, const std::vector<Source>& images);

}  // namespace tc
