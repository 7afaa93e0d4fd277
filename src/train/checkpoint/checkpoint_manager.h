// A resumed run replays from the start, which its seed makes deterministic. Each long stage, such as a
// gradient descent or an EM run, restores its own record, and returns immediately if it had finished.
#pragma once

#include <chrono>
#include <mutex>
#include <ranges>

#include "dgm/train/train.h"

namespace dgm {

/// The serialized state of a stage. One Visitor lists the variables, for both saving and restoring.
class StageRecord {
 public:
  using Visitor = std::function<void(StageRecord&)>;

  /// Returns the variables of `visitor` as tensors. The first tensor contains all scalars.
  static std::vector<torch::Tensor> save(const Visitor& visitor);

  /// Restores the variables of `visitor` from `saved`, and allocates replaced tensors on `device`.
  static void restore(const Visitor& visitor, const std::vector<torch::Tensor>& saved, torch::Device device);

  template <class... Values>
  void operator()(Values&... values) {
    (serialize(values), ...);
  }

  /// Saves `shared`, or restores it in place, since other objects alias those tensors.
  void serialize_in_place(const std::vector<torch::Tensor>& shared);

 private:
  StageRecord() = default;

  /// Saves and returns `value`, or returns the next saved value when restoring.
  torch::Tensor save_or_restore_value(const torch::Tensor& value);
  double save_or_restore_value(double value);

  void serialize(torch::Tensor& tensor);

  template <class Number>
    requires std::is_arithmetic_v<Number>
  void serialize(Number& number) {
    number = static_cast<Number>(save_or_restore_value(static_cast<double>(number)));
  }

  template <class T>
  void serialize(std::optional<T>& value) {
    bool has_value = value.has_value();
    serialize(has_value);
    value = has_value ? std::optional(value.value_or(T())) : std::nullopt;
    if (value) serialize(*value);
  }

  template <std::ranges::range Values>
  void serialize(Values& values) {
    size_t count = values.size();
    serialize(count);
    values.resize(count);
    for (auto& value : values) serialize(value);
  }

  bool is_restoring_ = false;
  torch::Device device_ = torch::kCPU;
  std::vector<torch::Tensor> tensors_ = {torch::Tensor()};
  std::vector<double> scalars_;
  size_t next_tensor_ = 1, next_scalar_ = 0;
};

/// Stores the records of a run's stages, and writes them to the checkpoint periodically. Thread-safe.
class CheckpointManager {
 public:
  using Clock = std::chrono::steady_clock;

  CheckpointManager(const TrainOptions& options, const Checkpoint::Identity& identity, torch::Device device);

  void write();

 private:
  friend class Stage;

  size_t count_bytes() const;

  /// Returns the earliest time of the next write, such that the write cost is amortized.
  Clock::time_point compute_due_time() const;

  /// Writes the checkpoint if due, timing its cost from `start_time`, and returns the next due time.
  Clock::time_point write_if_due(Clock::time_point start_time);

  Checkpoint* checkpoint_;
  bool is_writer_;
  torch::Device device_;
  std::map<std::string, std::vector<torch::Tensor>> records_;
  Clock::time_point start_ = Clock::now(), last_write_ = start_;
  Clock::time_point next_due_time_;  ///< The cached result of `compute_due_time`.
  Clock::duration last_cost_{};
  size_t last_bytes_ = 0;
  double previous_elapsed_seconds_ = 0;
  std::recursive_mutex mutex_;
};

/// A handle to a stage's record in a CheckpointManager. Saves nothing if `manager` is null.
class Stage {
 public:
  using Visitor = StageRecord::Visitor;

  explicit Stage(CheckpointManager* manager = nullptr, std::string name = "");

  Stage make_child(const std::string& name) const { return Stage(manager_, name_ + name + "/"); }

  /// Returns the elapsed seconds before the run resumed, or 0 for a child stage.
  double previous_elapsed_seconds() const {
    return manager_ != nullptr && name_.empty() ? manager_->previous_elapsed_seconds_ : 0;
  }

  /// Restores the variables of `visitor`, and returns whether a record existed.
  bool restore_state(const Visitor& visitor) const;

  /// Saves the variables of `visitor` if a write is due or `is_final` is set.
  void save_state(const Visitor& visitor, bool is_final);

 private:
  CheckpointManager* manager_;
  std::string name_;
  CheckpointManager::Clock::time_point
      due_time_;  ///< Per stage, so every concurrent stage updates its record.
};

}  // namespace dgm
