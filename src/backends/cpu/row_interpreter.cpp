#include "backends/cpu/row_interpreter.h"

#include <cmath>
#include <deque>

#include "backends/cpu/row_networks.h"

namespace dgm {
namespace {

using Result = std::span<double>;

using std::isfinite, std::isinf, std::isnan;

#include "ir/row_ops-inl.h"

class RowInterpreter {
 public:
  explicit RowInterpreter(Program program) : program_(std::move(program)) {
    const std::array scratch = {torch::empty({0}, torch::kFloat), torch::empty({0}, torch::kDouble)};
    for (const Program::Sequence& sequence : program_.sequences) {
      if (sequence.dtype == torch::kFloat)
        sequences_.emplace_back(std::in_place_index<0>, sequence, scratch[0]);
      if (sequence.dtype == torch::kDouble)
        sequences_.emplace_back(std::in_place_index<1>, sequence, scratch[1]);
    }
    for (const Program::Network& network : program_.networks) {
      const torch::Dtype dtype = network.weights.front().scalar_type();
      if (dtype == torch::kFloat) networks_.emplace_back(std::in_place_index<0>, network);
      if (dtype == torch::kDouble) networks_.emplace_back(std::in_place_index<1>, network);
    }
    for (const auto& [op, result] : program_.blocks | std::views::join) reserve_scratch(op);
    run_body({Program::kSetupBlock, {}});
  }

  Values run(Values input, Values context) {
    std::ranges::copy(input, view(program_.input).begin());
    std::ranges::copy(context, view(program_.context).begin());
    return run_body(program_.main);
  }

 private:
  Result view(ops::Slot slot) {
    return {program_.memory.data() + slot.offset, static_cast<size_t>(slot.size)};
  }

  const double* get_data(ops::Slot slot) const { return program_.memory.data() + slot.offset; }

  Values run_body(const ops::Body& body) {
    for (const Program::Instruction& instruction : program_.blocks[body.block])
      std::visit([&](const auto& op) { execute(op, view(instruction.result)); }, instruction.op);
    return view(body.result);
  }

  simd::Mixture<double> bind_mixture(const ops::GaussianLogJoint& op) {
    return {view(op.log_factors).data(),           view(op.means).data(),       view(op.whiteners).data(),
            static_cast<int>(op.log_factors.size), static_cast<int>(op.x.size), op.is_diagonal};
  }

  void reserve_scratch(const Op& op) {
    const auto* joint = std::get_if<ops::GaussianLogJoint>(&op);
    const int64_t simd_size = joint != nullptr ? bind_mixture(*joint).scratch_size() * simd::kMaxLanes : 0;
    scratch_.resize(std::max({std::ssize(scratch_), get_scratch_size(op), simd_size}));
  }

  void execute(const ops::Elementwise& op, Result result) {
    const double* const memory = program_.memory.data();
    const auto apply = [&](const auto& function) {
      const auto [a, b, c] = std::array{memory + op.a.offset, memory + op.b.offset, memory + op.c.offset};
      const auto [a_stride, b_stride, c_stride] =
          std::array<size_t, 3>{op.a.size > 1, op.b.size > 1, op.c.size > 1};
      for (size_t i = 0; i < result.size(); ++i)
        result[i] = function(a[i * a_stride], b[i * b_stride], c[i * c_stride]);
    };
    switch (op.function) {
#define DGM_CASE(enumerator, name, expression) \
  case ops::Function::enumerator:              \
    return apply(                              \
        [](double a, [[maybe_unused]] double b, double /*c*/) { return static_cast<double>(expression); });
      DGM_UNARY_FUNCTIONS(DGM_CASE)
      DGM_BINARY_FUNCTIONS(DGM_CASE)
#undef DGM_CASE
      case ops::Function::kWhere:
        return apply([](double a, double b, double c) { return a != 0 ? b : c; });
    }
  }

  void execute(const ops::Gather& op, Result result) {
    for (size_t i = 0; i < result.size(); ++i) result[i] = program_.memory[op.addresses[i]];
  }

  void execute(const ops::Take& op, Result result) {
    take_values(result.data(), op.indices.size, get_data(op.table), op.table.size, get_data(op.indices));
  }

  void execute(const ops::SearchSorted& op, Result result) {
    search_sorted(result.data(), op.x.size, get_data(op.table), op.offsets.data(), get_data(op.x));
  }

  void execute(const ops::Reduce& op, Result result) {
    result[0] = (op.is_log_sum_exp ? compute_log_sum_exp : compute_sum)(get_data(op.x), op.x.size);
  }

  void execute(const ops::MatMul& op, Result result) {
    multiply_matrices(result.data(), get_data(op.a), op.a.size / op.depth, get_data(op.b),
                      op.b.size / op.depth, op.depth);
  }

  void execute(const ops::Mahalanobis& op, Result result) {
    compute_mahalanobis(result.data(), get_data(op.matrix), get_data(op.x), op.x.size, scratch_.data());
  }

  void execute(const ops::SampleCategorical& op, Result result) {
    sample_categories(result.data(), op.noise.size, get_data(op.logits), op.logits.size / op.noise.size,
                      get_data(op.noise), scratch_.data());
  }

  void execute(const ops::GaussianLogJoint& op, Result result) {
    const double* const x = get_data(op.x);
    if (count_observed(x, op.x.size) == op.x.size)
      return simd::evaluate_mixture<double>(
          bind_mixture(op), {0, 1}, {{x, 0, 1}, {}, {result.data(), 0, 1}, {}, nullptr}, scratch_.data());
    compute_marginal_log_joints(result.data(), op.log_weights.size, get_data(op.log_weights),
                                get_data(op.means), get_data(op.covariances), x, op.x.size,
                                op.get_block_size(), scratch_.data());
  }

  void execute(const ops::RunLayers& op, Result result) {
    std::visit([&](auto& sequence) { sequence.run(view(op.x), view(op.context), result); },
               sequences_[op.sequence]);
  }

  void execute(const ops::RunNetwork& op, Result result) {
    const auto copy = static_cast<int64_t>(view(op.copy)[0]);
    std::visit([&](auto& network) { network.run(op.begin, op.end, copy, view(op.inputs), result); },
               networks_[op.network]);
  }

  void execute(const ops::Switch& op, Result result) {
    std::ranges::copy(run_body(op.cases[static_cast<size_t>(view(op.index)[0])]), result.begin());
  }

  void execute(const ops::LogSumLoop& op, Result result) {
    for (int64_t i = 0; i < static_cast<int64_t>(view(op.count)[0]); ++i) {
      view(op.counter)[0] = static_cast<double>(i);
      const double term = run_body(op.body)[0];
      result[0] = i == 0 ? term : compute_log_add_exp(result[0], term);
    }
  }

  void execute(const ops::Call& op, Result result) {
    result.back() =
        program_.callbacks[op.callback](view(op.x), view(op.context), result.first(result.size() - 1));
  }

  Program program_;
  // A bound sequence points into itself, so it cannot be relocated.
  std::deque<std::variant<tiled::RowSequence<float>, tiled::RowSequence<double>>> sequences_;
  std::vector<std::variant<tiled::RowNetwork<float>, tiled::RowNetwork<double>>> networks_;
  std::vector<double> scratch_;
};

}  // namespace

std::move_only_function<Values(Values, Values)> compile_for_row(Program program) {
  return std::bind_front(&RowInterpreter::run, std::make_unique<RowInterpreter>(std::move(program)));
}

}  // namespace dgm
