// Tests of checkpoint resumption, multi-process training, and datasets larger than memory.

#include <barrier>
#include <thread>

#include "support/support.h"

namespace dgm::test {
namespace {

struct ModelCase {
  std::string model;
  Settings settings;
  int64_t epochs;

  friend std::ostream& operator<<(std::ostream& out, const ModelCase& model_case) {
    return out << model_case.model;
  }
};

class InterruptAfterSteps : public Callback {
 public:
  explicit InterruptAfterSteps(int64_t steps) : remaining_steps_(steps) {}

  void on_step(Progress& progress) override {
    if (--remaining_steps_ > 0) return;
    progress.interrupted = true;
    progress.stop_reason = "interrupted by the test";
  }

 private:
  int64_t remaining_steps_;
};

/// Returns the losses of all learning curves in `progress`, without the initial point of each curve.
std::vector<double> collect_losses(const Progress& progress) {
  std::vector<double> losses;
  for (const LearningCurve& curve : progress.curves) {
    for (size_t i = 1; i < curve.points.size(); ++i) losses.push_back(curve.points[i].loss);
  }
  return losses;
}

/// Calls `body` on `size` threads, each with its own rank in one process group.
void run_process_group(int size, const std::function<void(const ProcessGroup&)>& body) {
  std::barrier barrier(size);
  std::vector<Tensor> contributions(size);
  std::vector<std::jthread> threads;
  threads.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    const auto all_reduce_sum = [&, rank](const Tensor& values) {
      contributions[rank] = values.clone();
      barrier.arrive_and_wait();
      values.copy_(torch::stack(contributions).sum(0));
      barrier.arrive_and_wait();
    };
    threads.emplace_back(body, ProcessGroup{rank, size, all_reduce_sum});
  }
}

class LongRunTest : public Fixture, public testing::WithParamInterface<ModelCase> {
 protected:
  LongRunTest() {
    const Tensor z = torch::randn({1200, 3}, torch::kDouble);
    const Tensor cluster = (z.select(1, 0) > 0).to(torch::kDouble);
    data = {torch::stack(
                {z.select(1, 1) + 4 * cluster, (4 * z.select(1, 2)).round() + z.select(1, 1).round()}, 1),
            {},
            1 + torch::rand({1200}, torch::kDouble)};
  }

  /// Trains from a RowStore and returns the final state and progress. If `capacity` > 0, the rows beyond it
  /// spill to disk.
  std::pair<State, Progress> train_model(TrainOptions options, int64_t capacity = 0,
                                         torch::Dtype dtype = torch::kFloat) const {
    const Recipe recipe = registry().recipe(GetParam().model, GetParam().settings);
    const InitScope init_scope(1);
    TableModel model({infer_columns({"a", "b"}, data.x, recipe.abilities)}, recipe);
    model.to(dtype);
    options.epochs = options.epochs.value_or(GetParam().epochs);
    options.batch_size = 101;
    RowStore store(get_path(""), capacity > 0 ? capacity : data.rows(), 0, options.team);
    for (int64_t first = 0; first < data.rows(); first += 250) store.add(data.slice(first, first + 250));
    const Progress progress = train(model, store, options);
    return {copy_state_dict(model), progress};
  }

  std::shared_ptr<Checkpoint> open_checkpoint() const {
    return std::make_shared<CheckpointFile>(get_path("run.checkpoint"), /*resume=*/true);
  }

  static void expect_states_close(const State& actual, const State& expected, double tolerance) {
    ASSERT_EQ(actual.keys(), expected.keys());
    for (const auto& item : expected)
      EXPECT_TRUE(is_close(actual[item.key()].to(torch::kDouble), item->to(torch::kDouble), tolerance))
          << item.key();
  }

  Dataset data;
};

TEST_P(LongRunTest, ResumedRunIsBitwiseIdentical) {
  for (const int64_t capacity : {0, 300}) {
    const auto [expected, uninterrupted] = train_model({}, capacity);
    std::filesystem::remove(get_path("run.checkpoint"));
    int interrupt_count = 0;
    for (const int64_t steps = uninterrupted.step / 5 + 1;; ++interrupt_count) {
      const auto [state, progress] = train_model(
          {.callbacks = {std::make_shared<InterruptAfterSteps>(steps)}, .checkpoint = open_checkpoint()},
          capacity);
      if (progress.interrupted) {
        ASSERT_LT(interrupt_count, 6) << "too many interruptions: the checkpoint does not preserve progress";
        continue;
      }
      expect_states_close(state, expected, 0);
      EXPECT_EQ(progress.step, uninterrupted.step);
      EXPECT_EQ(progress.best_valid_loss, uninterrupted.best_valid_loss);
      EXPECT_EQ(collect_losses(progress), collect_losses(uninterrupted));
      break;
    }
    EXPECT_GE(interrupt_count, 2);
  }
}

TEST_P(LongRunTest, RejectsCheckpointOfDifferentRun) {
  train_model({.callbacks = {std::make_shared<InterruptAfterSteps>(1)}, .checkpoint = open_checkpoint()});
  EXPECT_TRUE(throws_with_message(
      [&] { train_model({.learning_rate = 0.25, .seed = 7, .checkpoint = open_checkpoint()}); },
      {"run.checkpoint", "learning rate was 0.005, and is now 0.25", "seed was 0"}));
  data.weight[700] += 1e-9;
  EXPECT_TRUE(throws_with_message([&] { train_model({.checkpoint = open_checkpoint()}); },
                                  {"rows of data have changed"}));
}

TEST_P(LongRunTest, ProcessGroupMatchesSingleProcess) {
  const auto [expected, single_process] = train_model({}, 0, torch::kDouble);
  run_process_group(3,
                    [&, &expected = expected, &single_process = single_process](const ProcessGroup& group) {
                      const auto [state, progress] = train_model({.team = group}, 0, torch::kDouble);
                      expect_states_close(state, expected, 1e-7);
                      EXPECT_NEAR(progress.loss, single_process.loss, 1e-7);
                    });
}

TEST_P(LongRunTest, ProcessGroupStopsInSyncWithSpilledRows) {
  std::array<State, 2> states{State(), State()};
  run_process_group(2, [&](const ProcessGroup& group) {
    const Callbacks callbacks =
        group.rank == 1 ? Callbacks{std::make_shared<InterruptAfterSteps>(3)} : Callbacks();
    const auto [state, progress] = train_model({.callbacks = callbacks, .team = group}, 300);
    EXPECT_TRUE(progress.interrupted);
    states.at(group.rank) = state;
  });
  expect_states_close(states[0], states[1], 0);
}

INSTANTIATE_TEST_SUITE_P(
    All, LongRunTest,
    testing::Values(
        ModelCase{"nsf", {{"hidden", "8"}, {"transforms", "2"}}, 4},
        ModelCase{"dlgm", {{"hidden", "8"}, {"importance_samples", "2"}}, 4},
        ModelCase{"gmm", {{"components", "3"}, {"covariance", "tied"}}, 6},
        ModelCase{"auto", {{"members", "maf hidden=8 transforms=1; made hidden=8; gmm restarts=1"}}, 3}),
    testing::PrintToStringParamName());

using IncompleteLongRunTest = LongRunTest;

TEST_P(IncompleteLongRunTest, ResumedRunIsBitwiseIdentical) {
  data.x.masked_fill_(torch::arange(2400).view({1200, 2}) % 7 == 0, NAN);
  const auto [expected, uninterrupted] = train_model({});
  // The interruption falls within an epoch, after the imputed values have been resampled.
  const auto interrupt = std::make_shared<InterruptAfterSteps>(uninterrupted.step * 2 / 3 + 1);
  ASSERT_TRUE(train_model({.callbacks = {interrupt}, .checkpoint = open_checkpoint()}).second.interrupted);
  expect_states_close(train_model({.checkpoint = open_checkpoint()}).first, expected, 0);
}

std::vector<ModelCase> make_registry_cases() {
  std::vector<ModelCase> cases;
  for (const ModelSpec& spec : registry().models()) cases.push_back({spec.name, {}, 7});
  return cases;
}

INSTANTIATE_TEST_SUITE_P(All, IncompleteLongRunTest, testing::ValuesIn(make_registry_cases()));

using CheckpointTest = Fixture;

TEST_F(CheckpointTest, SizeGrowsLinearlyWithEmRestarts) {
  const Dataset data{torch::randn({200, 2})};
  const auto measure_checkpoint_size = [&](int64_t steps) {
    GaussianMixture model(2, 0, {.components = 3, .restarts = 1000});
    const auto file = std::make_shared<CheckpointFile>(get_path("run.checkpoint"), /*resume=*/false);
    EXPECT_TRUE(
        train(model, data, {.callbacks = {std::make_shared<InterruptAfterSteps>(steps)}, .checkpoint = file})
            .interrupted);
    return std::filesystem::file_size(get_path("run.checkpoint"));
  };
  EXPECT_LT(measure_checkpoint_size(2000), 15 * measure_checkpoint_size(200));
}

using RowStoreTest = Fixture;

TEST_F(RowStoreTest, WindowsOfSortedRowsAreUniformSamplesAndPartitionData) {
  constexpr int64_t kRowCount = 20'000;
  const Tensor ids = torch::arange(kRowCount, torch::kDouble).unsqueeze(1);
  RowStore store(get_path(""), 2000);
  for (const Tensor& chunk : ids.split(777)) store.add({chunk, chunk + 0.1, 2 * chunk.squeeze(1)});
  const Dataset sample = store.get_sample();
  EXPECT_TRUE(list_files().empty());
  ASSERT_EQ(store.window_count(), 9);
  for (const uint64_t seed : {0, 1}) {
    std::vector<Dataset> parts = {sample};
    for (int64_t i = 0; i < store.window_count(); ++i) parts.push_back(store.read_window(i, seed));
    for (const Dataset& part : parts) {
      // Kolmogorov-Smirnov test against the uniform distribution, at significance level 0.001.
      const Tensor sorted = std::get<0>(part.x.squeeze(1).sort()) / kRowCount;
      EXPECT_LT(to_double((sorted - torch::linspace(0, 1, part.rows())).abs().max()),
                1.95 / std::sqrt(part.rows()));
    }
    const Dataset joined = Dataset::concat(parts);
    EXPECT_TRUE(std::get<0>(joined.x.sort(0)).equal(ids));
    EXPECT_TRUE(joined.context.equal(joined.x + 0.1) && joined.weight.equal(2 * joined.x.squeeze(1)));
  }
  EXPECT_FALSE(store.read_window(0, 0).x.equal(store.read_window(0, 1).x));
}

TEST_F(RowStoreTest, EmIncludesSpilledRows) {
  const Tensor x = torch::randn({5000, 2}, torch::kDouble).cumsum(1) + 3;
  const Tensor weight = torch::rand({5000}, torch::kDouble);
  RowStore store(get_path(""), 400);
  store.add({x, {}, weight});
  GaussianMixture model(2, 0, {.components = 1});
  model.to(torch::kDouble);
  train(model, store);
  const Tensor mean = weight.matmul(x) / weight.sum();
  EXPECT_TRUE(is_close(model.means()[0], mean, kTolerance64));
  EXPECT_TRUE(is_close(model.covariances()[0], (x - mean).t().mul(weight).mm(x - mean) / weight.sum(), 1e-6));
}

}  // namespace
}  // namespace dgm::test
