#include "train/checkpoint/checkpoint_manager.h"

#include <torch/utils.h>

#include "core/checks.h"
#include "core/tensors.h"
#include "core/text.h"
#include "train/checkpoint/run_fingerprint.h"

namespace dgm {
namespace {

constexpr std::chrono::seconds kMinWriteInterval(1);
constexpr int kRunToWriteRatio = 80;                  // keeps checkpoints below 2% of the run time
constexpr std::chrono::nanoseconds kCostPerByte(10);  // estimate for bytes that no write has timed yet
constexpr const char* kSecondsKey = "seconds";

}  // namespace

std::vector<torch::Tensor> StageRecord::save(const Visitor& visitor) {
  StageRecord record;
  visitor(record);
  record.tensors_.front() = to_tensor(record.scalars_);
  return std::move(record.tensors_);
}

void StageRecord::restore(const Visitor& visitor, const std::vector<torch::Tensor>& saved,
                          torch::Device device) {
  StageRecord record;
  record.is_restoring_ = true;
  record.device_ = device;
  record.tensors_ = saved;
  record.scalars_ = to_vector(saved.front());
  visitor(record);
}

torch::Tensor StageRecord::save_or_restore_value(const torch::Tensor& value) {
  if (!is_restoring_) {
    tensors_.push_back(torch::empty(value.sizes(), value.dtype()).copy_(value.detach()));
    return value;
  }
  if (next_tensor_ == tensors_.size())
    fail("checkpoint mismatch: a record has only {} tensors", next_tensor_);
  return tensors_[next_tensor_++];
}

double StageRecord::save_or_restore_value(double value) {
  if (!is_restoring_) return scalars_.emplace_back(value);
  if (next_scalar_ == scalars_.size())
    fail("checkpoint mismatch: a record has only {} scalars", next_scalar_);
  return scalars_[next_scalar_++];
}

void StageRecord::serialize_in_place(const std::vector<torch::Tensor>& shared) {
  const torch::NoGradGuard no_grad;
  for (const torch::Tensor& tensor : shared) {
    const torch::Tensor saved = save_or_restore_value(tensor);
    if (saved.sizes() != tensor.sizes())
      fail("checkpoint mismatch: expected tensor shape {}, got {}", tensor.sizes(), saved.sizes());
    if (is_restoring_) tensor.copy_(saved);
  }
}

void StageRecord::serialize(torch::Tensor& tensor) {
  bool defined = tensor.defined();
  serialize(defined);
  const torch::Tensor saved = defined ? save_or_restore_value(tensor) : torch::Tensor();
  if (is_restoring_) tensor = defined ? saved.to(device_, saved.scalar_type(), false, /*copy=*/true) : saved;
}

CheckpointManager::CheckpointManager(const TrainOptions& options, const Checkpoint::Identity& identity,
                                     torch::Device device)
    : checkpoint_(options.checkpoint.get()),
      is_writer_(options.team.rank == 0),
      device_(device),
      next_due_time_(start_ + kMinWriteInterval) {
  const State state = checkpoint_->open(identity);
  if (const torch::Tensor* seconds = state.find(kSecondsKey))
    previous_elapsed_seconds_ = seconds->item<double>();
  check_equal_across_ranks(options.team, fmt::to_string(previous_elapsed_seconds_),
                           "the checkpoint differs between ranks; it must be on a shared file system");
  // A key is the stage's name, which ends in a slash, followed by the tensor's index in its record.
  for (const auto& item : state) {
    const std::string name = item.key().substr(0, item.key().rfind('/') + 1);
    const auto index = parse_number<size_t>(std::string_view(item.key()).substr(name.size()));
    if (!index || *index >= state.size()) continue;
    std::vector<torch::Tensor>& record = records_[name];
    record.resize(std::max(record.size(), *index + 1));
    record[*index] = item.value();
  }
}

size_t CheckpointManager::count_bytes() const {
  size_t total = 0;
  for (const auto& [name, record] : records_) {
    for (const torch::Tensor& tensor : record) total += tensor.defined() ? tensor.nbytes() : 0;
  }
  return total;
}

auto CheckpointManager::compute_due_time() const -> Clock::time_point {
  const auto added_bytes = static_cast<int64_t>(std::max(count_bytes(), last_bytes_) - last_bytes_);
  return last_write_ + std::max<Clock::duration>(
                           kMinWriteInterval, kRunToWriteRatio * (last_cost_ + added_bytes * kCostPerByte));
}

void CheckpointManager::write() {
  if (!is_writer_) return;
  const std::scoped_lock lock(mutex_);
  const std::chrono::duration<double> seconds = Clock::now() - start_;
  State state;
  state.insert(kSecondsKey,
               torch::scalar_tensor(previous_elapsed_seconds_ + seconds.count(), torch::kDouble));
  for (const auto& [name, record] : records_) {
    for (size_t i = 0; i < record.size(); ++i) state.insert(name + std::to_string(i), record[i]);
  }
  checkpoint_->write(state);
}

auto CheckpointManager::write_if_due(Clock::time_point start_time) -> Clock::time_point {
  if (Clock::now() >= compute_due_time()) {
    write();
    last_write_ = Clock::now();
    last_cost_ = last_write_ - start_time;
    last_bytes_ = count_bytes();
  }
  return next_due_time_ = compute_due_time();
}

Stage::Stage(CheckpointManager* manager, std::string name) : manager_(manager), name_(std::move(name)) {
  if (manager_ == nullptr) return;
  const std::scoped_lock lock(manager_->mutex_);
  due_time_ = manager_->next_due_time_;
}

bool Stage::restore_state(const Visitor& visitor) const {
  if (manager_ == nullptr) return false;
  const std::scoped_lock lock(manager_->mutex_);
  const auto found = manager_->records_.find(name_);
  if (found == manager_->records_.end()) return false;
  StageRecord::restore(visitor, found->second, manager_->device_);
  return true;
}

void Stage::save_state(const Visitor& visitor, bool is_final) {
  if (manager_ == nullptr || !manager_->is_writer_) return;
  const auto start_time = CheckpointManager::Clock::now();
  if (!is_final && start_time < due_time_) return;
  std::vector<torch::Tensor> record = StageRecord::save(visitor);
  const std::scoped_lock lock(manager_->mutex_);
  manager_->records_[name_] = std::move(record);
  if (start_time >= due_time_) due_time_ = manager_->write_if_due(start_time);
}

}  // namespace dgm
