#include "backends/cuda/sequence_plan.h"

#include <algorithm>

namespace dgm {
namespace {

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// Copies `values` to the start of `array`, and returns whether they fit.
template <class Values, class Array>
bool copy_if_fits(const Values& values, Array& array) {
  if (std::ranges::size(values) > array.size()) return false;
  std::ranges::transform(values, array.begin(),
                         [](const auto& value) { return static_cast<Array::value_type>(value); });
  return true;
}

}  // namespace

SequencePlan::SequencePlan(const LayerSequence& sequence, const torch::Tensor& x,
                           const torch::Tensor& context, const DeviceLimits& limits, bool has_tape,
                           int tile_rows)
    : has_tape_(has_tape) {
  job.features = static_cast<int>(x.size(1));
  job.context = context.defined() ? static_cast<int>(context.size(1)) : 0;
  job.row_count = x.size(0);
  job.tile_rows = tile_rows;
  shared_units_ = job.features;  // for a permutation
  for (const torch::Tensor& parameter : sequence.parameters)
    gradient_offsets_.push_back(gradient_offsets_.back() + parameter.numel());
  for (const LayerOp& any_op : sequence.ops)
    std::visit([&](const auto& op) { add_op(sequence, op); }, any_op);
  job.step_count = static_cast<int>(steps_.size());
  const auto pointers = std::views::transform(
      sequence.parameters, [](const torch::Tensor& parameter) { return parameter.const_data_ptr<float>(); });
  if (tile_rows == 0) choose_launch_shape(limits);
  job.tape_rows = divide_up(job.row_count, job.tile_rows) * job.tile_rows;
  is_supported_ =
      copy_if_fits(steps_, job.steps) && copy_if_fits(runs_, job.runs) && copy_if_fits(starts_, job.starts) &&
      copy_if_fits(pointers, job.parameters) && count_shared_floats() <= limits.shared_floats &&
      std::max(max_width_, job.features) <= INT16_MAX && std::max(tape_units_, gradient_tiles_) <= INT32_MAX;
}

void SequencePlan::add_run(const device::AnyFormula& formula, int features) {
  const auto count_parameters = []<class Formula>(const Formula& map) {
    if constexpr (IsVectorMap<Formula>) {
      return 0;
    } else {
      return map.parameters();
    }
  };
  runs_.push_back({formula, features, std::visit(count_parameters, formula)});
  const auto* score = std::get_if<scores::Spline>(&formula);
  const maps::Spline* spline = score != nullptr ? &score->map : std::get_if<maps::Spline>(&formula);
  job.has_other_bins = job.has_other_bins || (spline != nullptr && spline->bins != device::kFastBins);
}

void SequencePlan::add_op(const LayerSequence& /*sequence*/, const ops::ApplyLayer& op) {
  const LayerSpec& spec = *op.spec;
  const int features = spec.feature_starts.back() - spec.feature_starts.front();
  const Stack* stack = std::get_if<Stack>(&spec.map);
  device::Step step{};
  step.kind = device::Step::Kind::kLayer;
  step.direction = op.direction;
  step.copies = step.run_count = 1;
  step.first_input = job.context - spec.context;
  step.first_parameter = op.first_parameter;
  step.point_count =
      features * (stack != nullptr ? std::visit([](const auto& maps) { return maps.count; }, *stack) : 1);
  visit_map(spec.map, [&](const auto& formula) { add_run(formula, features); });
  add_step(step, spec.layout, spec.feature_starts);
}

void SequencePlan::add_op(const LayerSequence& sequence, const ops::ScoreFactors& op) {
  const Factors& factors = *op.spec;
  const torch::Tensor& indices = sequence.constants[op.indices];
  device::Step step{};
  step.kind = device::Step::Kind::kFactors;
  step.has_offsets = factors.has_offsets;
  step.copies = factors.copies;
  step.first_parameter = op.first_parameter;
  step.run_count = static_cast<int>(factors.runs.size());
  step.indices = indices.const_data_ptr<int64_t>();
  step.index_stride = static_cast<int>(indices.size(1));
  for (const Factors::Run& run : factors.runs) {
    std::visit([&](const auto& formula) { add_run(formula, run.features); }, run.score);
    step.point_count += run.features;
  }
  add_step(step, factors.layout, {});
}

void SequencePlan::add_op(const LayerSequence& sequence, const ops::Permute& op) {
  device::Step step{};
  step.kind = device::Step::Kind::kPermutation;
  step.direction = op.direction;
  step.indices = sequence.constants[op.order].const_data_ptr<int64_t>();
  add_step(step, {}, {});
}

void SequencePlan::add_step(device::Step step, const NetworkLayout& layout,
                            const std::vector<int>& feature_starts) {
  step.activation = layout.activation;
  step.layers = layout.layers();
  step.stages = layout.stages();
  step.first_run = static_cast<int>(runs_.size()) - step.run_count;

  // Layers with equal layouts share their entries.
  std::vector<int> starts(std::from_range, std::views::join(layout.starts));
  starts.append_range(feature_starts);
  step.first_start = static_cast<int>(std::ranges::search(starts_, starts).begin() - starts_.begin());
  if (step.first_start == std::ssize(starts_)) starts_.append_range(starts);

  for (int level = 0; level <= step.layers; ++level) {
    step.unit_count += layout.width(level);
    max_width_ = std::max(max_width_, layout.width(level));
    if (level > 0)
      step.gradient_tiles += static_cast<int>(divide_up(layout.width(level), device::kGradientTileSize)) *
                             (layout.width(level - 1) / device::kGradientTileSize + 1);
  }
  const int output_count = layout.width(step.layers);
  step.tape_units = 3 * step.unit_count + step.point_count - output_count;
  step.first_tape_unit =
      static_cast<int>(std::exchange(tape_units_, tape_units_ + int64_t{step.copies} * step.tape_units));
  step.first_gradient_tile = static_cast<int>(
      std::exchange(gradient_tiles_, gradient_tiles_ + int64_t{step.copies} * step.gradient_tiles));
  step.first_gradient = gradient_offsets_[step.first_parameter];
  steps_.push_back(step);

  const bool is_sequential = step.direction == Direction::kInverse && step.stages > 1;
  has_sequential_stages_ = has_sequential_stages_ || is_sequential;
  const int stage_outputs = std::ranges::max(
      std::views::pairwise_transform(layout.starts.back(), [](int begin, int end) { return end - begin; }));
  shared_units_ = std::max(
      shared_units_, step.unit_count - (is_sequential && !has_tape_ ? output_count - stage_outputs : 0));
}

// Long tiles reuse each weight for more rows, and short ones give every multiprocessor several blocks.
void SequencePlan::choose_launch_shape(const DeviceLimits& limits) {
  const int min_resident_blocks = has_sequential_stages_ ? 12 : 2;
  job.tile_rows = device::kMaxTileRows;
  while (job.tile_rows > 8 && (job.row_count < int64_t{job.tile_rows} * limits.multiprocessor_count ||
                               count_shared_floats() * min_resident_blocks > limits.shared_floats))
    job.tile_rows /= 2;
}

// One stage of an inverse has too few units for several warps.
int SequencePlan::count_threads() const {
  const int64_t warp_count = std::max(divide_up(max_width_, 16),
                                      divide_up(int64_t{job.features} * job.tile_rows, device::kWarpSize));
  return has_sequential_stages_
             ? device::kWarpSize
             : static_cast<int>(std::min<int64_t>(warp_count * device::kWarpSize, device::kMaxBlockThreads));
}

int SequencePlan::count_shared_floats() const {
  return (job.context + job.features + std::max(shared_units_, count_threads() / job.tile_rows)) *
         job.get_stride();
}

device::BlockLaunch SequencePlan::make_sequence_launch() const {
  return {device::BlockLaunch::Kernel::kSequence, &job, job.tape_rows / job.tile_rows, count_threads(),
          count_shared_floats()};
}

device::BlockLaunch SequencePlan::make_gradient_launch() const {
  const auto warp_count =
      static_cast<int>(std::min<int64_t>(job.tape_rows / 8, device::kMaxBlockThreads / device::kWarpSize));
  return {device::BlockLaunch::Kernel::kWeightGradients, &job, gradient_tiles_,
          warp_count * device::kWarpSize, warp_count * device::kGradientTileSize * device::kGradientTileSize};
}

}  // namespace dgm
