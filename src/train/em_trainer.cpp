#include "train/em_search.h"
#include "train/training_run.h"

namespace dgm {
namespace {

class EmTrainer : public Trainer {
 public:
  bool supports(const Model& model) const override {
    const auto* mixture = model.as<GaussianMixture>();
    return mixture != nullptr && !mixture->mixture_options().use_gradients;
  }
  bool takes_gradient_steps() const override { return false; }
  bool learns_from_all_rows() const override { return true; }

  // EM needs validation rows only to choose the component count, and then trains on them too.
  Progress fit(Model& model, TrainingRun& run) const override {
    auto& mixture = static_cast<GaussianMixture&>(model);
    if (run.has_explicit_validation() ||
        (mixture.mixture_options().components == 0 && run.all_rows.size() >= EmSearch::kMinRowsForValidation))
      run.split_validation_rows();
    return EmSearch(mixture, run.options, run.generator, run.get_stage())
        .set_source(run.all_rows)
        .run(run.training_rows.rows(), run.validation_rows,
             run.has_explicit_validation() ? Dataset() : run.all_rows.rows());
  }

  Progress fit_member(Model& model, const MemberRun& run) const override {
    return EmSearch(static_cast<GaussianMixture&>(model), run.options, run.generator, run.stage)
        .set_source(run.rows, run.adapt_rows)
        .set_budget(run.budget)
        .run(run.adapt_rows(run.rows.rows()),
             run.rows.size() < EmSearch::kMinRowsForValidation ? Dataset() : run.validation_rows, {});
  }

  // Removes outliers, which would inflate a component's variance with no validation rows to detect it.
  void refine_member(Model& model, const MemberRun& run, const Progress& /*first_fit*/) const override {
    auto& mixture = static_cast<GaussianMixture&>(model);
    const auto remove_outliers = [&, validated = clone_module(mixture)](const Dataset& raw_rows) {
      const torch::NoGradGuard no_grad;
      const Dataset rows = run.adapt_rows(raw_rows);
      const torch::Tensor scores = validated->log_prob(rows.x, rows.context);
      return rows.select(
          (scores >= EmSearch::compute_outlier_threshold(*validated, scores)).nonzero().squeeze(1));
    };
    TrainOptions options = run.options;
    options.epochs = 5;
    EmSearch(mixture, options, run.generator, run.stage)
        .set_source(run.rows, remove_outliers)
        .run(remove_outliers(run.rows.rows()), {}, {});
  }
};

}  // namespace

const Trainer& get_em_trainer() {
  static const EmTrainer trainer;
  return trainer;
}

}  // namespace dgm
