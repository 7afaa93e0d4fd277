#include "train/data/batches.h"

#include "core/checks.h"

namespace dgm {

// A spilled window has no chain state, so it takes the proposal's draws.
void BatchLoader::impute_rows(int64_t epoch, const at::Generator& generator) {
  constexpr int64_t kMinStepsBetweenUpdates = 16;
  if (source_->has_spilled()) {
    rows_ = source_->complete_rows(rows_, generator);
    return;
  }
  if (!imputed_.defined()) imputed_ = source_->complete_rows(rows_, generator).x;
  if ((epoch - imputed_epoch_) * epoch_steps_ >= kMinStepsBetweenUpdates) {
    imputed_ = source_->missing_value_sampler->resample(*model_, rows_, imputed_, generator);
    imputed_epoch_ = epoch;
  }
  rows_.x = at::where(rows_.x.isnan(), imputed_, rows_.x);
}

void BatchLoader::load_rows(int64_t epoch, int64_t window) {
  const uint64_t seed = derive_seed(seed_, epoch);
  const at::Generator generator = make_generator(derive_seed(seed, window));
  rows_ = {};  // frees the memory before the next window is loaded
  rows_ = source_->has_spilled() ? source_->load_window(window, seed, generator, *group_)
          : epoch == 0           ? source_->rows()
                                 : source_->redraw_jitter(generator);
  if (source_->missing_value_sampler && !model_->abilities().missing)
    impute_rows(epoch, make_generator(derive_seed(~seed, window)));
  if (rows_.weight.defined()) rows_.weight = rows_.weight / source_->mean_weight();
  is_complete_ = !has_missing_values(rows_);
  order_ = torch::randperm(rows_.rows(), generator, torch::kLong).to(rows_.x.device());
  if (!generator_.defined()) generator_ = make_generator(0, rows_.x.device());
  loaded_ = {epoch, window};
}

Batch BatchLoader::get_batch(int64_t step) {
  const int64_t total_windows = source_->window_count();
  const int64_t position = step % epoch_steps_;
  const int64_t window = position * total_windows / epoch_steps_;
  if (loaded_ != std::pair(step / epoch_steps_, window)) load_rows(step / epoch_steps_, window);

  const auto get_first_step = [&](int64_t index) {
    return (index * epoch_steps_ + total_windows - 1) / total_windows;
  };
  const int64_t steps = get_first_step(window + 1) - get_first_step(window);
  const int64_t first = rows_.rows() * (position - get_first_step(window)) / steps;
  const int64_t count = rows_.rows() * (position - get_first_step(window) + 1) / steps - first;
  // A RowStore window already contains only this rank's shard.
  const int64_t global_count = source_->has_spilled() ? count * group_->size : count;
  if (global_count < group_->size)
    fail<UsageError>("a batch of {} rows cannot be split across {} processes; increase batch_size",
                     global_count, group_->size);
  const int64_t rows_before = group_->get_shard_begin(global_count);
  const int64_t local_count = group_->get_shard_end(global_count) - rows_before;
  generator_.set_current_seed(derive_seed(~seed_, step));
  return {rows_.select(order_.narrow(0, source_->has_spilled() ? first : first + rows_before, local_count)),
          generator_, rows_before, global_count - rows_before - local_count, is_complete_};
}

}  // namespace dgm
