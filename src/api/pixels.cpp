#include "api/pixels.h"

#include "core/checks.h"

namespace dgm::api {

std::string get_likelihood(const Recipe& recipe) {
  return !recipe.abilities.levels           ? ""
         : recipe.options.has("likelihood") ? recipe.options.choice("likelihood")
                                            : "auto";
}

std::optional<Image> find_image_shape(std::vector<int64_t> shape, const Table& table, int64_t feature_count) {
  if (shape.size() == 2) shape.push_back(1);
  if (!shape.empty() && shape.size() != 3)
    fail<UsageError>("--image-shape: expected HEIGHT,WIDTH or HEIGHT,WIDTH,CHANNELS, got {}",
                     fmt::join(shape, ","));
  if (shape.empty() && feature_count == std::ssize(table.names())) shape = table.image_shape();
  if (shape.empty()) return std::nullopt;
  const Image image{shape[0], shape[1], shape[2]};
  if (const double pixel_count =
          static_cast<double>(shape[0]) * static_cast<double>(shape[1]) * static_cast<double>(shape[2]);
      pixel_count < static_cast<double>(feature_count))
    fail<UsageError>("--image-shape covers {} of the {} columns; pass any label to --drop or --context",
                     pixel_count, feature_count);
  image.check(feature_count);
  return image;
}

void add_pixel_columns(const std::string& source, const std::vector<std::string>& names,
                       const Selection& selection, const torch::Tensor& x, const Recipe& recipe,
                       Schema& schema) {
  constexpr double kMaxByteValue = 255;
  const torch::Tensor observed = selection.allows_missing_features ? x.nan_to_num() : x;
  const auto min_value = observed.min().item<double>();
  const auto max_value = observed.max().item<double>();
  const double white_level = max_value <= 1                  ? 1
                             : max_value > kMaxByteValue / 2 ? std::max(max_value, kMaxByteValue)
                                                             : max_value;
  const std::string likelihood = get_likelihood(recipe);
  if (likelihood == "bernoulli" && (min_value < 0 || max_value > kMaxByteValue))
    fail("{}: likelihood=bernoulli requires values in [0, 1] or [0, 255], got [{}, {}]", source, min_value,
         max_value);
  const bool use_levels =
      likelihood == "bernoulli" || (likelihood == "auto" && schema.image && schema.image->channels == 1 &&
                                    min_value >= 0 && max_value <= kMaxByteValue);
  const Grid grid{.step = observed.frac().any().item<bool>() ? 0.0 : 1.0};
  const bool is_binary_image =
      recipe.abilities.terms && ((observed == 0) | (observed == white_level)).all().item<bool>();
  for (const int column : selection.features) {
    const std::string& name = names[column];
    schema.features.push_back(use_levels ? Column::make_level(name, white_level)
                              : is_binary_image
                                  ? Column::make_categorical(name, torch::tensor({0.0, white_level}))
                                  : Column{.name = name, .grid = grid});
  }
  if (schema.image) schema.image->white_level = white_level;
}

void check_image_size(const Table& table, const Image& image) {
  const std::vector<int64_t> shape = table.image_shape();
  if (!shape.empty() && c10::multiply_integers(shape) != image.size())
    fail("{} contains images of {}, but the model expects {} by {} by {}", table.source(),
         fmt::join(shape, " by "), image.height, image.width, image.channels);
}

void check_image_scale(const Table& table, const torch::Tensor& pixels, const Image& image) {
  constexpr double kMinByteWhiteLevel = 128;
  if (image.white_level < kMinByteWhiteLevel) return;
  if (const auto max_value = pixels.max().item<double>(); max_value > 0 && max_value <= 1)
    fail("no pixel of {} is above 1, but the model expects values from 0 to {}", table.source(),
         image.white_level);
}

}  // namespace dgm::api
