#pragma once

#include "dgm/columns/schema.h"

namespace dgm {

/// Throws if a grid of `count` images of the size of `image` exceeds the pixel limit.
void check_image_count(const Image& image, int64_t count);

/// Encodes `rows` [count, image.size()] as a PNG of an approximately square grid of images.
std::string encode_png_grid(const Image& image, const torch::Tensor& rows);
/// Encodes uint8 `pixels` [height, width, 1 or 3] as a PNG.
std::string encode_png(const torch::Tensor& pixels);
/// Returns a base64 data URL for the bytes `png`.
std::string make_png_data_url(const std::string& png);

}  // namespace dgm
