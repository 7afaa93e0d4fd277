#include "tables/arrays/image_grid.h"

#include <arrow/util/base64.h>
#include <png.h>

#include <cmath>

#include "core/checks.h"

namespace dgm {

void check_image_count(const Image& image, int64_t count) {
  constexpr int64_t kMaxPixels = 50'000'000;
  check_between("the number of images in a .png", count, 1,
                std::max<int64_t>(1, kMaxPixels / (image.height * image.width)));
}

std::string encode_png_grid(const Image& image, const torch::Tensor& rows) {
  constexpr int kBorderValue = 96;  // the grey level between images
  const auto grid_columns = static_cast<int64_t>(std::ceil(std::sqrt(rows.size(0))));
  const int64_t grid_rows = (rows.size(0) + grid_columns - 1) / grid_columns;
  const torch::Tensor pixels = (rows.nan_to_num() * (255 / image.white_level))
                                   .round()
                                   .clamp(0, 255)
                                   .to(torch::kByte)
                                   .view({-1, image.height, image.width, image.channels});
  const torch::Tensor cells = at::constant_pad_nd(
      pixels, {0, 0, 1, 0, 1, 0, 0, grid_columns * grid_rows - rows.size(0)}, kBorderValue);
  const torch::Tensor tiled =
      cells.unflatten(0, {grid_rows, grid_columns}).transpose(1, 2).flatten(2, 3).flatten(0, 1);
  return encode_png(at::constant_pad_nd(tiled, {0, 0, 0, 1, 0, 1}, kBorderValue));
}

std::string make_png_data_url(const std::string& png) {
  return "data:image/png;base64," + arrow::util::base64_encode(png);
}

std::string encode_png(const torch::Tensor& pixels) {
  const torch::Tensor grid = pixels.contiguous();

  png_image descriptor{};
  descriptor.version = PNG_IMAGE_VERSION;
  descriptor.width = static_cast<png_uint_32>(grid.size(1));
  descriptor.height = static_cast<png_uint_32>(grid.size(0));
  descriptor.format = grid.size(2) == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(descriptor);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&descriptor, bytes.data(), &size, 0, grid.const_data_ptr(), 0, nullptr) == 0)
    fail("cannot encode the PNG: {}", static_cast<const char*>(descriptor.message));
  bytes.resize(size);
  return bytes;
}

}  // namespace dgm
