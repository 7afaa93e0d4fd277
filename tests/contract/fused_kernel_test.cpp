// The fused GPU kernels against the CPU back end. Without a GPU, they run under emulation.

#include <torch/utils.h>

#include "contract/subjects.h"
#include "dgm/train/optimizer.h"
#include "support/host_accelerator.h"

namespace dgm::test {
namespace {

/// Returns the scores and samples of `model`, without a tape and with one, and the gradients of both.
std::vector<Tensor> compute_model_results(const Model& model, const Tensor& x, const Tensor& noise,
                                          const Tensor& context) {
  std::vector<Tensor> results;
  const std::vector<Tensor> leaves = collect_leaves(model, {x, noise, context});
  for (const bool has_gradients : {false, true}) {
    const torch::AutoGradMode grad_mode(has_gradients);
    for (const Tensor& values :
         {model.training_score(x, context, {make_generator(0)}), model.from_noise(noise, context)}) {
      results.push_back(values);
      if (values.requires_grad())
        results.append_range(compute_gradients((values * 0.1).sin().mean(), leaves));
    }
  }
  return results;
}

/// Returns the number of emulated launches.
int64_t expect_matches_cpu(const Model& model, const Tensor& context, int64_t row_count,
                           const DeviceLimits& limits, torch::Device device) {
  const Tensor noise = torch::randn({row_count, model.noise_features()}, model.tensor_options());
  const Tensor x = model.sample(row_count, context).detach();
  const std::vector<Tensor> expected = compute_model_results(model, x, noise, context);
  const auto move = [&](const Tensor& tensor) {
    return tensor.defined() ? tensor.detach().to(device) : tensor;
  };
  const std::shared_ptr<Model> copy = clone_module(model);
  copy->to(device);
  HostAccelerator host(/*enables_preview=*/true);
  host.limits = limits;
  const std::vector<Tensor> actual = compute_model_results(*copy, move(x), move(noise), move(context));
  EXPECT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < std::min(actual.size(), expected.size()); ++i)
    EXPECT_TRUE(is_close(actual[i].cpu(), expected[i], kTolerance32))
        << "result " << i << " of " << row_count << " rows";
  return host.block_kernels;
}

class FusedKernelContract : public Contract<Model> {
 protected:
  double get_noise_scale() const override { return 0.15; }
};

TEST_P(FusedKernelContract, MatchesCpuAtRaggedSizes) {
  subject->to(torch::kCPU, torch::kFloat);
  // With one multiprocessor, these have tiles of 8, 16 and 32 rows.
  for (const int64_t row_count : {3, 19, 37}) {
    const Tensor context = make_valid_context(row_count);
    expect_matches_cpu(*subject, context.defined() ? context.to(subject->value_options()) : context,
                       row_count, {227 << 8, 1}, get_device());
  }
}

INSTANTIATE_TEST_SUITE_P(Registered, FusedKernelContract, testing::ValuesIn(make_embedding_subjects()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Composed, FusedKernelContract, testing::ValuesIn(make_composed_subjects()),
                         testing::PrintToStringParamName());

using FusedKernelTest = Fixture;

TEST_F(FusedKernelTest, MatchesCpuOnLayersOfSeveralTiles) {
  for (const char* name : {"nsf", "iaf", "nsf-coupling", "made"}) {
    SCOPED_TRACE(name);
    Settings settings = {{"hidden", "70,45"}};
    if (name != std::string_view("made")) settings["transforms"] = "2";
    const std::shared_ptr<Model> model = make_model(name, 7, 33, settings);
    randomize_parameters(*model, 0.05);
    EXPECT_GE(expect_matches_cpu(*model, torch::randn({75, 33}), 75, {227 << 8, 1}, torch::kCPU), 4);
  }
}

TEST_F(FusedKernelTest, ScoringAndSamplingAreOneKernelEach) {
  const torch::NoGradGuard no_grad;
  for (const char* name : {"nsf", "nsf-coupling", "maf", "iaf", "realnvp", "planar", "radial"}) {
    const std::shared_ptr<Model> model = make_model(name, 3, 0);
    const HostAccelerator host(/*enables_preview=*/true);
    model->log_prob(model->sample(5));
    EXPECT_EQ(host.block_kernels, 2) << name;
    EXPECT_EQ(host.maps + host.sweeps, 0) << name;
  }
}

TEST_F(FusedKernelTest, NetworkBeyondSharedMemoryUsesOperators) {
  const std::shared_ptr<Model> model = make_model("nsf", 3, 0, {{"transforms", "2"}, {"hidden", "200"}});
  randomize_parameters(*model, 0.05);
  const Tensor x = torch::randn({9, 3});
  const Tensor expected = model->log_prob(x);
  HostAccelerator host(/*enables_preview=*/true);
  host.limits.shared_floats = 8 * 200;
  EXPECT_TRUE(is_close(model->log_prob(x), expected, kTolerance32));
  EXPECT_EQ(host.block_kernels, 0);
}

TEST_F(FusedKernelTest, TrainingMatchesCpuInFourKernelsAndIsDeterministic) {
  const Dataset data{torch::randn({50, 3}), {}, torch::rand({50})};
  const auto untrained =
      make_model("nsf", 3, 0, {{"transforms", "2"}, {"hidden", "40"}, {"activation", "silu"}});
  untrained->initialize(data.x, {});
  const auto train_copy = [&](int64_t epochs = 3) {
    const std::shared_ptr<Model> model = clone_module(*untrained);
    train(*model, data,
          {.epochs = epochs, .batch_size = 25, .weight_decay = 0.5, .clip_norm = 0.5, .valid_fraction = 0});
    const PortableScope portable;
    return model->log_prob(data.x);
  };
  const Tensor expected = train_copy();
  const HostAccelerator host(/*enables_preview=*/true);
  const Tensor actual = train_copy();
  const int64_t kernel_count = std::exchange(host.block_kernels, 0);
  train_copy(/*epochs=*/4);
  EXPECT_EQ(host.block_kernels - kernel_count, 2 * 4);  // for two more steps
  EXPECT_TRUE(is_close(actual, expected, kTolerance32));
  EXPECT_TRUE(train_copy().equal(actual));  // with the threads in another order
}

TEST_F(FusedKernelTest, AdamSkipsStepThatIsNotFinite) {
  const Tensor parameter = torch::ones({3000}).requires_grad_();
  const HostAccelerator host(/*enables_preview=*/true);
  Optimizer optimizer({parameter}, 0, 1e9);
  optimizer.set_learning_rate(0.25);
  optimizer.step((parameter - 1).sqrt().sum());
  optimizer.step(parameter.sum());
  EXPECT_TRUE(is_close(parameter, torch::full({3000}, 0.75), kTolerance32));
  EXPECT_EQ(optimizer.take_statistics().skipped_steps, 1);
}

TEST_F(FusedKernelTest, DlgmStepIsCapturedAfterWarmup) {
  const Tensor x = torch::randn({40, 3});
  const auto untrained = make_model("dlgm", 3, 0, {{"hidden", "8"}, {"warmup", "3"}});
  untrained->to(torch::kDouble);
  const auto train_copy = [&] {
    const std::shared_ptr<Model> model = clone_module(*untrained);
    train(*model, {x}, {.epochs = 4, .batch_size = 20, .valid_fraction = 0});
    return model->parameters().back();
  };
  const Tensor expected = train_copy();
  const HostAccelerator host(/*enables_preview=*/true);
  EXPECT_TRUE(is_close(train_copy(), expected, 1e-6));
  EXPECT_EQ(host.graphs, 1);
}

}  // namespace
}  // namespace dgm::test
