#pragma once

// The subjects of the parameterized contract tests. Every registered model and the bijection of every
// registered flow are included automatically. A layer that no model uses must be listed in subjects.cpp.

#include "support/support.h"

namespace dgm::test {

template <class M>
struct Subject {
  std::string name;
  std::function<std::shared_ptr<M>()> create;
  torch::Device device = torch::kCPU;

  friend std::ostream& operator<<(std::ostream& out, const Subject& subject) { return out << subject.name; }
};

/// These functions return each subject on the CPU, and also on CUDA if a GPU is available.
std::vector<Subject<Model>> make_model_subjects();
std::vector<Subject<Bijection>> make_bijection_subjects();

/// Returns the models with one or two features, whose densities can be integrated on a grid.
std::vector<Subject<Model>> make_low_dimensional_subjects();

/// Returns manually composed models: a flow for each layer type, and models with each kind of base
/// distribution.
std::vector<Subject<Model>> make_composed_subjects();

/// Returns a table model for each model type that supports categorical features. The features are x0, a text
/// column, a constant and x3, and the context is a text column.
std::vector<Subject<Model>> make_mixed_subjects();

/// Returns a schema whose features are a non-negative column with a point mass at 0, a text column, an angle,
/// a date, and a fraction with two point masses. The context is a text column.
Schema make_raw_schema();
std::vector<Subject<Model>> make_raw_subjects();

/// Returns each model type on a schema with an ordinal column, inferred bounds, a weekly cycle, missing
/// values, and each kind of relation. The features are rating, amount, their sum, start, end and a function
/// of the rating.
std::vector<Subject<Model>> make_constrained_subjects();

/// Returns the models for the embedding tests: each model type unwrapped, on a numeric table and on a raw
/// table, and one image model.
std::vector<Subject<Model>> make_embedding_subjects();

/// Fixture that creates the subject with random weights, in float64, on the device of the test parameter.
template <class M>
class Contract : public Fixture, public testing::WithParamInterface<Subject<M>> {
 protected:
  void SetUp() override {
    subject = this->GetParam().create();
    randomize_parameters(*subject, get_noise_scale());
    subject->to(get_device(), torch::kDouble);
    subject->eval();
  }

  virtual double get_noise_scale() const { return 0.5; }

  /// Returns whether the subject learns each conditional separately. With random weights these are not the
  /// conditionals of its density, so tests/factorized checks them after training.
  bool has_learned_conditionals() const {
    return get_inner_model(*subject).template get_interface<Predictable>() != nullptr;
  }

  torch::Device get_device() const { return this->GetParam().device; }
  Tensor make_normal_noise(int64_t row_count, int64_t column_count) const {
    return torch::randn({row_count, column_count}, torch::kDouble).to(get_device());
  }
  Tensor make_context(int64_t row_count) const {
    return subject->context() > 0 ? make_normal_noise(row_count, subject->context()) : Tensor();
  }
  /// Like `make_context`, but a TableModel gets values that its context columns allow.
  Tensor make_valid_context(int64_t row_count) const {
    const auto* table = subject->template as<TableModel>();
    return table != nullptr && subject->context() > 0 ? table->sample_contexts(row_count, make_generator(0))
                                                      : make_context(row_count);
  }

  std::shared_ptr<M> subject;
};

/// Returns the parameters of `module` and the defined tensors of `inputs`, on which it sets requires_grad.
std::vector<Tensor> collect_leaves(const torch::nn::Module& module, const std::vector<Tensor>& inputs);

/// Returns the gradient of `output` with respect to each of `leaves`, or zeros for an unused leaf.
std::vector<Tensor> compute_gradients(const Tensor& output, const std::vector<Tensor>& leaves,
                                      bool create_graph = false);

/// Compares the autograd gradient of `compute_scalar` with a central difference along a random direction in
/// each of `leaves`.
void expect_correct_gradients(const std::function<Tensor()>& compute_scalar,
                              const std::vector<Tensor>& leaves);

/// Runs `body` once for each SIMD instruction set that this CPU supports.
void for_each_simd_target(const std::function<void()>& body);

}  // namespace dgm::test
