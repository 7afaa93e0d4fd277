#pragma once

// Tables whose columns are image pixels.

#include "api/table_rows.h"

namespace dgm::api {

/// Returns the `likelihood` option of `recipe`, or "" if it has none.
std::string get_likelihood(const Recipe& recipe);

/// Returns `shape` as an Image. An empty `shape` defaults to that of `table` if every column is a feature.
std::optional<Image> find_image_shape(std::vector<int64_t> shape, const Table& table, int64_t feature_count);

/// Appends the selected features to `schema` with one common type, inferred from all of `x` [rows, features].
void add_pixel_columns(const std::string& source, const std::vector<std::string>& names,
                       const Selection& selection, const torch::Tensor& x, const Recipe& recipe,
                       Schema& schema);

/// Throws if the images in `table` differ in size from `image`.
void check_image_size(const Table& table, const Image& image);
/// Throws if `pixels` lie in [0, 1] but `image` expects byte values.
void check_image_scale(const Table& table, const torch::Tensor& pixels, const Image& image);

}  // namespace dgm::api
