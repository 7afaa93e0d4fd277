#include "backends/cpu/passes.h"

#include "backends/cpu/bound_sequence.h"

namespace dgm::tiled {
namespace {

template <class T>
simd::EmbeddingBags<T> bind_bags(const Tensor& indices, const Tensor& weights, simd::RowRange rows,
                                 int64_t width) {
  const int64_t offset = rows.first * indices.size(1);
  return {indices.const_data_ptr<int64_t>() + offset, weights.const_data_ptr<T>() + offset, rows.count,
          indices.size(1), width};
}

}  // namespace

Tensor apply_affine(const Tensor& bias, const Tensor& weight, const Tensor& x,
                    std::optional<Activation> activation) {
  const Tensor dense_bias = bias.contiguous();
  const Tensor dense_x = x.contiguous();
  return dispatch_dtype(x, [&]<class T>(T /*zero*/) {
    at::DimVector shape(x.sizes());
    shape.end()[-2] = weight.size(-2);
    Tensor y = allocate_pooled(c10::multiply_integers(shape), x).view(shape);
    const bool is_batched = x.dim() == 3;
    for (int64_t i = 0; i < (is_batched ? x.size(0) : 1); ++i) {
      const auto get_matrix = [&](const Tensor& batch) {
        return simd::Strided<const T>{batch.const_data_ptr<T>() + i * batch.stride(0), batch.stride(-2),
                                      batch.stride(-1)};
      };
      simd::apply_affine<T>(get_matrix(weight), get_matrix(dense_bias).data, get_matrix(dense_x),
                            static_cast<int>(weight.size(-2)), static_cast<int>(x.size(-2)),
                            static_cast<int>(x.size(-1)), activation, y.data_ptr<T>() + i * y.stride(0));
    }
    return y;
  });
}

Tensor sample_categories(const Tensor& logits, const Tensor& uniform) {
  return dispatch_dtype(logits, [&]<class T>(T /*zero*/) {
    const auto count = static_cast<int>(logits.size(1));
    Tensor choice = make_empty(uniform.sizes(), logits);
    const Tiling tiling(uniform.size(1), simd::kTileRows);
    tiling.for_each_worker([&](int64_t worker) {
      std::vector<T> scratch((count + 1) * simd::kTileRows);
      for (int64_t i = 0; i < logits.size(0); ++i) {
        tiling.for_each_tile(worker, [&](simd::RowRange tile) {
          simd::sample_categorical<T>(
              count, tile,
              {logits.const_data_ptr<T>() + i * logits.stride(0), logits.stride(2), logits.stride(1)},
              {uniform.const_data_ptr<T>() + i * uniform.stride(0), uniform.stride(1)},
              {choice.data_ptr<T>() + i * choice.stride(0), 1}, scratch.data());
        });
      }
    });
    return choice;
  });
}

Tensor sum_embeddings(const Tensor& table, const Tensor& indices, const Tensor& weights) {
  return dispatch_dtype(table, [&]<class T>(T /*zero*/) {
    const int64_t width = table.size(1);
    Tensor sums = allocate_pooled(indices.size(0) * width, table).view({indices.size(0), width});
    const Tiling tiling(indices.size(0), simd::kMaxLanes);
    tiling.for_each_worker([&](int64_t worker) {
      tiling.for_each_tile(worker, [&](simd::RowRange tile) {
        T* const target = sums.data_ptr<T>() + tile.first * width;
        std::fill_n(target, tile.count * width, T{0});
        simd::add_embedding_bags(bind_bags<T>(indices, weights, tile, width), Direction::kForward,
                                 table.const_data_ptr<T>(), target);
      });
    });
    return sums;
  });
}

Tensor compute_table_gradient(const Tensor& d_sums, const Tensor& indices, const Tensor& weights,
                              int64_t table_rows) {
  return dispatch_dtype(d_sums, [&]<class T>(T /*zero*/) {
    const int64_t width = d_sums.size(1);
    const Tiling tiling(indices.size(0), simd::kMaxLanes);
    std::vector<Tensor> gradients(tiling.workers);
    for (Tensor& gradient : gradients) gradient = allocate_pooled(table_rows * width, d_sums);
    tiling.for_each_worker([&](int64_t worker) {
      T* const target = gradients[worker].data_ptr<T>();
      std::fill_n(target, table_rows * width, T{0});
      tiling.for_each_tile(worker, [&](simd::RowRange tile) {
        simd::add_embedding_bags(bind_bags<T>(indices, weights, tile, width), Direction::kInverse,
                                 d_sums.const_data_ptr<T>() + tile.first * width, target);
      });
    });
    for (const Tensor& gradient : gradients | std::views::drop(1)) gradients.front().add_(gradient);
    return gradients.front().view({table_rows, width});
  });
}

Tensor binarize(const Tensor& probs, uint64_t seed, int64_t first) {
  const Tensor dense = probs.contiguous();
  return dispatch_dtype(probs, [&]<class T>(T /*zero*/) {
    constexpr int64_t kGrainSize = 1 << 15;
    Tensor bits = allocate_pooled(probs.numel(), probs).view(probs.sizes());
    at::parallel_for(0, probs.numel(), kGrainSize, [&](int64_t begin, int64_t end) {
      simd::binarize(seed, first + begin, end - begin, dense.const_data_ptr<T>() + begin,
                     bits.data_ptr<T>() + begin);
    });
    return bits;
  });
}

Mapped standardize_columns(Direction direction, const Tensor& parameters, const Tensor& x) {
  const Mapped y{make_empty(x.sizes(), x),
                 direction == Direction::kInverse ? make_empty(x.sizes(), x) : Tensor()};
  const Tiling tiling(x.size(0), simd::kLongTileRows);
  tiling.for_each_worker([&](int64_t worker) {
    tiling.for_each_tile(worker, [&](simd::RowRange tile) {
      simd::standardize_columns(direction, parameters.const_data_ptr<double>(), static_cast<int>(x.size(1)),
                                tile, to_strided<const double>(x), to_strided<double>(y.value),
                                to_strided<double>(y.log_det));
    });
  });
  return y;
}

std::pair<Tensor, Tensor> evaluate_mixture(const Tensor& log_factors, const Tensor& means,
                                           const Tensor& whiteners, const Tensor& x,
                                           MixtureResult result_kind, const Tensor& weight,
                                           const Tensor& log_offset) {
  const std::array dense = {log_factors.contiguous(), means.contiguous(), whiteners.contiguous()};
  return dispatch_dtype(x, [&]<class T>(T /*zero*/) {
    const simd::Mixture<T> mixture{dense[0].const_data_ptr<T>(),    dense[1].const_data_ptr<T>(),
                                   dense[2].const_data_ptr<T>(),    static_cast<int>(means.size(0)),
                                   static_cast<int>(means.size(1)), whiteners.dim() == 2};
    const int64_t rows = x.size(0);
    const Tiling tiling(rows, simd::kLongTileRows);
    const bool is_joint = result_kind == MixtureResult::kLogJoint;
    const Tensor result = is_joint ? make_empty({rows, mixture.components}, x) : make_empty({rows}, x);
    const Tensor scratch = make_empty({tiling.workers, mixture.scratch_size() * simd::kLongTileRows}, x);
    Tensor sums;
    if (result_kind == MixtureResult::kStatistics)
      sums =
          torch::zeros({tiling.workers, mixture.components, mixture.statistics_rows(), mixture.features + 1},
                       torch::kDouble);
    tiling.for_each_worker([&](int64_t worker) {
      const simd::MixtureArrays<T> arrays{
          to_strided<const T>(x),
          to_strided<const T>(weight),
          to_strided<T>(is_joint ? result : Tensor()),
          to_strided<T>(is_joint ? Tensor() : result),
          sums.defined() ? sums.data_ptr<double>() + worker * sums.stride(0) : nullptr,
          to_strided<T>(log_offset)};
      T* worker_scratch = scratch.data_ptr<T>() + worker * scratch.stride(0);
      tiling.for_each_tile(worker, [&](simd::RowRange tile) {
        simd::evaluate_mixture(mixture, tile, arrays, worker_scratch);
      });
    });
    return std::pair{result, sums.defined() ? sums.sum(0) : sums};
  });
}

IncompleteMixtureResult evaluate_incomplete_mixture(const IncompleteMixtureInput& input) {
  constexpr int64_t kLanes = simd::kMaxLanes / 2;  // of float64
  const int64_t count = input.means.size(0);
  const int64_t padded_count = ceil_div(count, kLanes) * kLanes;
  // The padding repeats the last component, with a weight of 0.
  const Tensor components = torch::arange(padded_count).clamp_max(count - 1);
  const auto arrange = [&](const Tensor& tensor) {
    return tensor.index_select(0, components).movedim(0, -1).contiguous();
  };
  const std::array dense = {arrange(input.log_factors), arrange(input.means), arrange(input.whiteners),
                            arrange(input.precisions),  input.x.contiguous(), input.pattern.contiguous(),
                            input.missing.contiguous()};
  dense[0].slice(0, count).fill_(-HUGE_VAL);
  const auto [rows, features] = std::pair(input.x.size(0), input.x.size(1));
  const Tensor terms = input.x.new_zeros({rows, padded_count});
  if (input.log_offset.defined()) terms.slice(1, 0, count).copy_(input.log_offset);
  const bool needs_sums = input.weight.defined();
  const Tensor weight = needs_sums ? input.weight.contiguous() : Tensor();
  const Tensor log_prob = needs_sums ? make_empty({rows}, terms) : Tensor();
  const Tensor sums = needs_sums ? terms.new_zeros({features + 1, features + 1, padded_count}) : Tensor();
  const auto get_data = [](const Tensor& tensor) {
    return tensor.defined() ? tensor.data_ptr<double>() : nullptr;
  };
  const simd::IncompleteMixture<double> job{get_data(dense[0]),
                                            get_data(dense[1]),
                                            get_data(dense[2]),
                                            get_data(dense[3]),
                                            static_cast<int>(padded_count),
                                            static_cast<int>(features),
                                            static_cast<int>(input.missing.size(1)),
                                            rows,
                                            get_data(dense[4]),
                                            get_data(weight),
                                            dense[5].const_data_ptr<int64_t>(),
                                            dense[6].const_data_ptr<int64_t>(),
                                            get_data(terms),
                                            get_data(log_prob),
                                            get_data(sums)};
  std::vector<double> scratch(job.scratch_size());
  simd::evaluate_incomplete_mixture(job, scratch.data());
  return {terms.slice(1, 0, count), log_prob, needs_sums ? sums.slice(2, 0, count).movedim(2, 0) : sums};
}

}  // namespace dgm::tiled
