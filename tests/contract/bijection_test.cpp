#include <torch/utils.h>

#include "contract/subjects.h"
#include "support/host_accelerator.h"

namespace dgm::test {
namespace {

constexpr std::array kDirections = {Direction::kForward, Direction::kInverse};

class BijectionContract : public Contract<Bijection> {
 protected:
  /// Returns `row_count` random points in the domain of `direction`. The forward domain is all of R^n.
  Tensor make_inputs(Direction direction, int64_t row_count, const Tensor& context) const {
    const torch::NoGradGuard no_grad;
    const Tensor x = 1.5 * make_normal_noise(row_count, subject->features());
    return direction == Direction::kForward ? x : subject->forward(x, context).value.to(torch::kDouble);
  }

  /// Returns a scalar that depends on every element of `y`.
  static Tensor reduce_to_scalar(const Mapped& y) {
    const Tensor weights = torch::arange(y.value.numel(), y.value.options()).cos().view_as(y.value);
    return (y.value * weights).sum() + (y.log_det * weights.select(1, 0).exp()).sum();
  }

  /// Returns the value, the log-determinant, and the gradient of `reduce_to_scalar` for every leaf.
  static std::vector<Tensor> compute_results(const Bijection& bijection, Direction direction, const Tensor& x,
                                             const Tensor& context) {
    const std::vector<Tensor> leaves = collect_leaves(bijection, {x, context});
    const Mapped y = bijection.map(direction, x, context);
    std::vector<Tensor> results = compute_gradients(reduce_to_scalar(y), leaves);
    results.insert(results.begin(), {y.value, y.log_det});
    return results;
  }

  /// Gradients are sums with cancellation, so each is compared relative to its largest element.
  static void expect_results_close(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected,
                                   double tolerance) {
    for (size_t i = 0; i < actual.size(); ++i) {
      const double scale = i < 2 || expected[i].numel() == 0 ? 1 : 1 + to_double(expected[i].abs().max());
      EXPECT_TRUE(is_close(actual[i] / scale, expected[i] / scale, tolerance)) << "result " << i;
    }
  }
};

TEST_P(BijectionContract, ForwardInverseRoundTrips) {
  for (const torch::Dtype dtype : {torch::kDouble, torch::kFloat}) {
    subject->to(dtype);
    const Tensor context = make_context(40);
    const Tensor x = make_inputs(Direction::kForward, 40, context);
    const Mapped y = subject->forward(x, context);
    const Mapped restored = subject->inverse(y.value, context);
    EXPECT_TRUE(is_close(restored.value, x, get_tolerance(dtype)));
    EXPECT_TRUE(is_close(restored.log_det, -y.log_det, get_tolerance(dtype)));
  }
}

TEST_P(BijectionContract, LogDetMatchesAutogradJacobian) {
  for (const Direction direction : kDirections) {
    const Tensor context = make_context(7);
    const Tensor x = make_inputs(direction, 7, context).requires_grad_();
    const Mapped y = subject->map(direction, x, context);
    std::vector<Tensor> jacobian_rows;
    for (const Tensor& output : y.value.unbind(1))
      jacobian_rows.push_back(compute_gradients(output.sum(), {x})[0]);
    EXPECT_TRUE(is_close(y.log_det, std::get<1>(torch::stack(jacobian_rows, 1).slogdet()), kTolerance64));
  }
}

TEST_P(BijectionContract, GradientsMatchFiniteDifferences) {
  for (const Direction direction : kDirections) {
    const Tensor context = make_context(5);
    const Tensor x = make_inputs(direction, 5, context);
    expect_correct_gradients([&] { return reduce_to_scalar(subject->map(direction, x, context)); },
                             collect_leaves(*subject, {x, context}));
  }
}

TEST_P(BijectionContract, SecondDerivativesMatchFiniteDifferences) {
  for (const Direction direction : kDirections) {
    const Tensor context = make_context(3);
    const Tensor x = make_inputs(direction, 3, context);
    const auto reduce_gradient = [&] {
      return compute_gradients(reduce_to_scalar(subject->map(direction, x, context)), {x}, true)[0]
          .sin()
          .sum();
    };
    expect_correct_gradients(reduce_gradient, collect_leaves(*subject, {x, context}));
  }
}

// On CUDA this compares the GPU with the CPU's fused kernels.
TEST_P(BijectionContract, FusedMatchesPortableOnAllSimdTargetsAndBatchSizes) {
  for (const torch::Dtype dtype : {torch::kDouble, torch::kFloat}) {
    subject->to(dtype);
    const std::shared_ptr<Bijection> cpu_copy = clone_module(*subject);
    cpu_copy->to(torch::kCPU);
    for (const Direction direction : kDirections) {
      for (const int64_t row_count : {1, 3, 17, 64, 150}) {
        SCOPED_TRACE(fmt::format("{} rows of {}, direction {}", row_count, c10::toString(dtype),
                                 static_cast<int>(direction)));
        const Tensor context = make_context(row_count);
        const Tensor x = make_inputs(direction, row_count, context);
        const std::vector<Tensor> expected = [&] {
          const PortableScope portable;
          return compute_results(*subject, direction, x, context);
        }();
        for_each_simd_target([&] {
          expect_results_close(compute_results(*cpu_copy, direction, x, context), expected,
                               get_tolerance(dtype));
        });
      }
    }
  }
}

TEST_P(BijectionContract, GpuKernelsMatchPortable) {
  const HostAccelerator host(/*enables_preview=*/true);
  for (const torch::Dtype dtype : {torch::kDouble, torch::kFloat}) {
    subject->to(dtype);
    for (const Direction direction : kDirections) {
      const Tensor context = make_context(37);
      const Tensor x = make_inputs(direction, 37, context);
      const auto compute_all_results = [&] {
        std::vector<Tensor> outputs = compute_results(*subject, direction, x, context);
        const std::vector<Tensor> leaves = collect_leaves(*subject, {x});
        const Tensor gradient =
            compute_gradients(reduce_to_scalar(subject->map(direction, x, context)), {x}, true)[0];
        if (dtype == torch::kDouble) outputs.append_range(compute_gradients(gradient.sin().sum(), leaves));
        const torch::NoGradGuard no_grad;
        const Mapped no_grad_result = subject->map(direction, x, context);
        outputs.insert(outputs.end(), {no_grad_result.value, no_grad_result.log_det});
        return outputs;
      };
      const std::vector<Tensor> expected = (PortableScope(), compute_all_results());
      expect_results_close(compute_all_results(), expected, get_tolerance(dtype));
    }
  }
}

TEST_P(BijectionContract, GradModeDoesNotChangeResults) {
  for (const Direction direction : kDirections) {
    const Tensor context = make_context(70);
    const Tensor x = make_inputs(direction, 70, context).requires_grad_();
    const Mapped grad_result = subject->map(direction, x, context);
    const torch::NoGradGuard no_grad;
    const Mapped no_grad_result = subject->map(direction, x, context);
    EXPECT_TRUE(is_close(no_grad_result.value, grad_result.value, kTolerance64));
    EXPECT_TRUE(is_close(no_grad_result.log_det, grad_result.log_det, kTolerance64));
  }
}

TEST_P(BijectionContract, AcceptsEmptyBatch) {
  for (const Direction direction : kDirections) {
    const Mapped y = subject->map(direction, make_normal_noise(0, subject->features()), make_context(0));
    EXPECT_EQ(y.value.sizes(), torch::IntArrayRef({0, subject->features()}));
    EXPECT_EQ(y.log_det.sizes(), torch::IntArrayRef({0}));
    const PortableScope portable;
    EXPECT_EQ(subject->map(direction, y.value, make_context(0)).value.sizes(), y.value.sizes());
  }
}

TEST_P(BijectionContract, CloneIsEqualAndIndependent) {
  const Tensor context = make_context(9);
  const Tensor x = make_inputs(Direction::kForward, 9, context);
  const Tensor expected = subject->forward(x, context).value;
  const std::shared_ptr<Bijection> copy = clone_module(*subject);
  randomize_parameters(*subject);
  EXPECT_TRUE(is_close(copy->forward(x, context).value, expected, 0));
}

INSTANTIATE_TEST_SUITE_P(All, BijectionContract, testing::ValuesIn(make_bijection_subjects()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace dgm::test
