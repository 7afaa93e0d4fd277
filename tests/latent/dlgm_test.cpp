#include "backends/cpu/passes.h"
#include "contract/subjects.h"

namespace dgm::test {
namespace {

using DlgmTest = Fixture;

/// Returns the network output that maps to `scale`, by inverting the soft clamp.
double to_raw_scale(double scale) { return 7 * std::atanh(std::log(scale) / 7); }

void set_last_layer(const DenseNetwork& network, const Tensor& weight, const Tensor& bias) {
  network.weights().end()[-2].detach().copy_(weight);
  network.weights().back().detach().copy_(bias);
}

std::shared_ptr<Dlgm> make_dlgm(const Variables& variables, const DlgmOptions& options) {
  auto model = std::make_shared<Dlgm>(variables, options);
  model->to(torch::kDouble);
  return model;
}

TEST_F(DlgmTest, ElboSumsOverFeaturesPerRow) {
  const auto model = make_dlgm({4, 0, {2, 2, 2, 2}}, {.latent = 3});
  set_last_layer(model->encoder().network(), torch::zeros({}), torch::tensor({1, 1, 1, 0, 0, 0}));
  set_last_layer(model->decoder().network(), torch::zeros({}), torch::zeros({}));
  for (const int64_t row_count : {1, 7}) {
    const Tensor x = torch::rand({row_count, 4}).round();
    EXPECT_TRUE(is_close(model->elbo(x).kl, torch::full({row_count}, 1.5), kTolerance64));
    EXPECT_TRUE(is_close(model->training_score(x, {}, {}), torch::full({row_count}, -4.272589), 1e-6));
    // With kl_weight = 0.25, the score includes a quarter of the KL term.
    EXPECT_TRUE(is_close(model->training_score(x, {}, {.kl_weight = 0.25}),
                         torch::full({row_count}, -4.272589 + 0.75 * 1.5), 1e-6));
  }
}

TEST_F(DlgmTest, ElboSampleMatchesPosteriorAndKlEqualsMeanLogRatio) {
  Encoder encoder(1, 3, {}, Posterior::kDiagonal, 1);
  encoder.to(torch::kDouble);
  const Tensor summary = torch::randn({5, 6}, torch::kDouble).requires_grad_();
  const Tensor noise = torch::randn({5, 3}, torch::kDouble);
  const auto sample_for_elbo = [&] { return encoder.draw_for_elbo(summary, noise); };
  EXPECT_TRUE(
      is_close(sample_for_elbo().z, encoder.draw_latents(summary, noise.unsqueeze(1)).z, kTolerance64));
  // The log-ratio is quadratic in the noise, so two points give its mean.
  const Tensor points = make_matrix({{1, 1, 1}, {-1, -1, -1}});
  EXPECT_TRUE(is_close(sample_for_elbo().log_ratio,
                       encoder.draw_latents(summary, points).log_ratio.mean(1, true), kTolerance64));
  expect_correct_gradients(
      [&] { return sample_for_elbo().z.sin().sum() + sample_for_elbo().log_ratio.sum(); }, {summary});
}

TEST_F(DlgmTest, BinarizedPixelsAreIndependentBernoulli) {
  const Tensor probabilities = torch::linspace(0, 1, 9);
  const Tensor levels = probabilities.expand({100'000, 9});
  const Tensor bits = tiled::binarize(levels, derive_seed(0, 1), 0);
  EXPECT_TRUE(bits.equal(bits.square()));
  EXPECT_TRUE(is_close(bits.mean(0), probabilities, 0.005));
  EXPECT_TRUE(bits.select(1, 8).all().item<bool>() && !bits.select(1, 0).any().item<bool>());
  const Tensor other_seed_bits = tiled::binarize(levels, derive_seed(0, 2), 0);
  const Tensor nonconstant_bits =
      torch::stack({bits, bits.roll(1, 0), other_seed_bits}, 1).slice(2, 1, 8).flatten(1);
  EXPECT_TRUE(is_close(nonconstant_bits.t().corrcoef(), torch::eye(21), 0.015));
  // With an offset, the result matches the later rows of the batch, as on a process of higher rank.
  EXPECT_TRUE(tiled::binarize(levels.slice(0, 7), derive_seed(0, 1), 7 * 9).equal(bits.slice(0, 7)));
}

TEST_F(DlgmTest, ImportanceWeightedGradientEqualsNormalizedWeights) {
  const Tensor log_weights = make_matrix({{0, std::log(3)}}).requires_grad_();
  for (const int64_t chunk_size : {1, 2}) {
    int64_t offset = 0;
    const Tensor bound = montecarlo::log_mean_weight(2, chunk_size, [&](int64_t count) {
      return log_weights.narrow(1, std::exchange(offset, offset + count), count);
    });
    EXPECT_NEAR(to_double(bound), std::log(2), kTolerance64);
    EXPECT_TRUE(is_close(compute_gradients(bound.sum(), {log_weights})[0], make_matrix({{0.25, 0.75}}),
                         kTolerance64));
  }
}

// z ~ N(0, 1) and x ~ N(z, 1), so at x = 1 the posterior is N(0.5, 0.5).
TEST_F(DlgmTest, BoundIsTightAtTruePosterior) {
  for (const int64_t sample_count : {1, 2, 700}) {
    const auto model = make_dlgm(
        {1}, {.network = {{}}, .importance_samples = sample_count + 1, .eval_samples = sample_count});
    set_last_layer(model->decoder().network(), make_matrix({{0}, {1}}), torch::zeros({}));
    set_last_layer(model->encoder().network(), make_matrix({{0.5}, {0}}),
                   make_matrix({{0, to_raw_scale(std::sqrt(0.5))}})[0]);
    EXPECT_NEAR(to_double(model->log_prob(make_matrix({{1}}))), -1.515512, 1e-6);
    EXPECT_NEAR(to_double(model->training_score(make_matrix({{1}}), {}, {})), -1.515512, 1e-6);
  }
}

// Only the encoder is trained, so the estimate uses a learned proposal.
TEST_F(DlgmTest, LinearDecoderMatchesProbabilisticPca) {
  const Tensor loadings = torch::randn({6, 2}, torch::kDouble);
  const Tensor mean = torch::randn(6, torch::kDouble);
  const FullNormal reference(mean, loadings.mm(loadings.t()) + 0.49 * torch::eye(6));
  const Tensor x = reference.sample(2000);
  for (const Posterior posterior : {Posterior::kDiagonal, Posterior::kPlanar, Posterior::kIaf}) {
    const auto model = make_dlgm(
        {6}, {.latent = 2, .network = {{}}, .posterior = posterior, .transforms = 2, .eval_samples = 20'000});
    set_last_layer(model->decoder().network(),
                   torch::stack({torch::randn_like(loadings), loadings}, 1).flatten(0, 1),
                   torch::stack({torch::full_like(mean, to_raw_scale(0.7)), mean}, 1).flatten());
    for (const Tensor& parameter : model->decoder().parameters()) parameter.set_requires_grad(false);
    train(*model, {x}, {.epochs = 40, .learning_rate = 0.02});
    const torch::NoGradGuard no_grad;
    EXPECT_LT(
        to_double((model->log_prob(x.slice(0, 0, 50)) - reference.log_prob(x.slice(0, 0, 50))).abs().max()),
        0.02);
    EXPECT_TRUE(is_close(model->sample(50'000).t().cov(), reference.covariance(), 0.05));
  }
}

TEST_F(DlgmTest, EstimateMatchesQuadratureOverZAndIntegratesToOne) {
  const torch::NoGradGuard no_grad;
  const Tensor z = torch::linspace(-8, 8, 801, torch::kDouble).unsqueeze(1);
  const Tensor x = torch::linspace(-12, 12, 121, torch::kDouble).unsqueeze(1);
  const Tensor context = make_matrix({{0.7}});
  for (const Posterior posterior : {Posterior::kDiagonal, Posterior::kPlanar, Posterior::kIaf}) {
    const auto model = make_dlgm({1, 1}, {.network = {{5}, Activation::kTanh},
                                          .posterior = posterior,
                                          .transforms = 1,
                                          .eval_samples = 20'000});
    for (const auto& parameter : model->named_parameters()) {
      if (parameter.key().starts_with("encoder")) parameter->add_(0.05 * torch::randn_like(*parameter));
    }
    // Make the proposal wider than the prior, so that the importance weights are bounded.
    model->encoder().network().weights().back()[1].fill_(0.5);
    const Tensor decoder_context = torch::cat({z, context.expand_as(z)}, 1);
    const Tensor exact =
        (model->decoder().log_prob(x.unsqueeze(1), decoder_context) + StandardNormal(1).log_prob(z))
            .exp()
            .sum(1) *
        0.02;
    EXPECT_NEAR(to_double(exact.sum()) * 0.2, 1, kQuadratureTolerance);
    EXPECT_LT(to_double((model->log_prob(x, context).exp() - exact).abs().sum()) * 0.2, 0.02);
  }
}

TEST_F(DlgmTest, LowRankDecoderMatchesFullNormal) {
  Decoder decoder({5, 2}, {{8}}, 2);
  decoder.to(torch::kDouble);
  const Tensor z = torch::randn({1, 2}, torch::kDouble);
  const Tensor outputs = decoder.network().forward(z)[0].detach();
  const Tensor loadings = outputs.slice(0, 10).view({5, 2});
  const Tensor variances = (14 * (outputs.slice(0, 0, 10, 2) / 7).tanh()).exp();
  const FullNormal reference(outputs.slice(0, 1, 10, 2), loadings.mm(loadings.t()) + variances.diag());
  const Tensor x = torch::randn({9, 5}, torch::kDouble);
  EXPECT_TRUE(is_close(decoder.log_prob(x, z), reference.log_prob(x), kTolerance64));
  EXPECT_TRUE(is_close(decoder.compute_point_estimate(z)[0], reference.mean(), kTolerance64));
}

TEST_F(DlgmTest, ScalesDoNotUnderflowOrOverflow) {
  const Tensor x = torch::ones({64, 2});
  for (const double raw : {-200, 200}) {
    for (const int64_t rank : {0, 1}) {
      Dlgm model({2}, {.network = {{8}}, .rank = rank});
      model.encoder().network().weights().back().detach().slice(0, 2).fill_(raw);
      model.decoder().network().weights().back().detach().slice(0, 0, 4, 2).fill_(raw);
      const Tensor loss = model.training_score(x, {}, {}).mean();
      EXPECT_TRUE(is_all_finite(loss));
      for (const Tensor& gradient : compute_gradients(loss, model.parameters()))
        EXPECT_TRUE(is_all_finite(gradient));
    }
  }
  Dlgm model({2}, {.network = {{8}}});
  EXPECT_EQ(train(model, {x}, {.epochs = 500, .learning_rate = 0.05}).skipped_steps, 0);
  EXPECT_TRUE(is_all_finite(model.log_prob(x)));
}

// With constant logits of ln 3, a row's score is linear in the number of pixels binarized to 1.
TEST_F(DlgmTest, BinarizationIsRandomInTrainingAndDeterministicInEvaluation) {
  const auto model =
      make_dlgm({50, 0, std::vector<int64_t>(50, 2)}, {.latent = 1, .network = {{}}, .eval_samples = 1});
  set_last_layer(model->encoder().network(), torch::zeros({}), torch::zeros({}));
  set_last_layer(model->decoder().network(), torch::zeros({}), torch::full({}, std::log(3), torch::kDouble));
  const Tensor x = 0.6 * torch::rand({4000, 50});
  const Tensor eval_scores = model->log_prob(x);
  const Tensor training_scores = model->training_score(x, {}, {});
  for (const Tensor& scores : {eval_scores, training_scores}) {
    const Tensor residual = (scores - 50 * std::log(0.25)) / std::log(3) - x.sum(1);
    EXPECT_NEAR(to_double(residual.mean()), 0, 0.15);
    EXPECT_NEAR(to_double(residual.var()), to_double((x * (1 - x)).sum(1).mean()), 0.7);
  }
  EXPECT_TRUE(is_close(model->log_prob(x.flip(0)).flip(0), eval_scores, kTolerance64));
  EXPECT_FALSE(is_close(model->training_score(x, {}, {}), training_scores, 1e-3));
  EXPECT_TRUE(model->log_prob(x[0] + 2).isneginf().item<bool>());
}

// One latent z parameterizes a softmax, a Gaussian and a Bernoulli, so quadrature over z gives the true
// density.
TEST_F(DlgmTest, LearnsMixedColumnTypes) {
  const auto compute_logits = [](const Tensor& z) { return z.outer(make_matrix({{0, 3, -3}})[0]); };
  const Tensor z = torch::randn(4000, torch::kDouble);
  const Tensor kind = compute_logits(z).softmax(1).multinomial(1).squeeze(1);
  const Tensor x = torch::stack({kind, 10 * z + 3 * torch::randn(4000), (3 * z).sigmoid().bernoulli()}, 1);
  const Tensor grid = torch::linspace(-6, 6, 601, torch::kDouble);
  const Tensor joint = compute_logits(grid).softmax(1).t().index_select(0, kind) *
                       (3 * grid * (2 * x.slice(1, 2) - 1)).sigmoid() *
                       (-((x.slice(1, 1, 2) - 10 * grid) / 3).square() / 2 - grid.square() / 2).exp() /
                       (3 * 2 * M_PI);

  TableModel model(
      {{Column::make_text("kind", {"a", "b", "c"}), {"x"}, Column::make_text("flag", {"no", "yes"})}},
      registry().recipe("dlgm", {{"hidden", "16"}, {"importance_samples", "5"}}));
  train(model, {x});
  const torch::NoGradGuard no_grad;
  EXPECT_NEAR(to_double(model.log_prob(x).mean()), to_double((joint.sum(1) * 0.02).log().mean()), 0.03);
  EXPECT_TRUE(is_close(model.sample(50'000).t().corrcoef(), x.t().corrcoef(), 0.04));
  const Tensor reconstructed = model.decode(model.encode(x));
  EXPECT_TRUE(reconstructed.select(1, 2).round().equal(reconstructed.select(1, 2)));
  EXPECT_GT(to_double((reconstructed.select(1, 0) == kind).sum()), 2800);
}

}  // namespace
}  // namespace dgm::test
