#include "backends/cpu/tiled.h"

#include <algorithm>

#include "backends/cpu/bound_sequence.h"

namespace dgm::tiled {
namespace {

int choose_tile_rows(int64_t rows) {
  return static_cast<int>(
      std::clamp<int64_t>(ceil_div(rows, get_available_threads()), simd::kMaxLanes, simd::kTileRows));
}

/// Accumulates parameter gradients in one buffer per worker.
template <class T>
class GradientSums {
 public:
  GradientSums(const std::vector<Tensor>& parameters, std::vector<bool> needs_gradient, int64_t workers,
               const Tensor& like)
      : parameters_(&parameters),
        is_needed_(std::move(needs_gradient)),
        offsets_(parameters.size() + 1),
        sums_(workers) {
    for (size_t i = 0; i < parameters.size(); ++i)
      offsets_[i + 1] = offsets_[i] + (is_needed_[i] ? pad_to_lanes(parameters[i].numel()) : 0);
    for (Tensor& sum : sums_) sum = allocate_pooled(offsets_.back(), like);
  }

  /// Calls body(rows, tape, scratch, gradients) on each tile of `worker`.
  template <class Body>
  void for_each_tile(const TiledSequence<T>& bound, int64_t worker, T* tape, const Body& body) const {
    T* sum = sums_[worker].template data_ptr<T>();
    std::vector<T*> pointers(is_needed_.size());
    for (size_t i = 0; i < pointers.size(); ++i) pointers[i] = is_needed_[i] ? sum + offsets_[i] : nullptr;
    bool is_first = true;
    bound.tiling.for_each_tile(worker, [&](simd::RowRange tile) {
      body(tile, bound.get_tape(tape, tile), bound.get_scratch(worker),
           simd::Gradients<T>{pointers.data(), std::exchange(is_first, false), tile.count});
    });
    // Zeroes the padding, which the reduction reads, and the gradients if `worker` had no tiles.
    for (size_t i = 0; i < pointers.size(); ++i)
      std::fill(sum + offsets_[i] + (is_needed_[i] && !is_first ? (*parameters_)[i].numel() : 0),
                sum + offsets_[i + 1], T{0});
  }

  /// Sums the workers' buffers. A gradient is undefined where `needs_gradient` is false.
  std::vector<Tensor> reduce_gradients() const {
    const at::AutoDispatchBelowADInplaceOrView no_view_tracking;
    for (const Tensor& sum : sums_ | std::views::drop(1)) sums_.front().add_(sum);
    std::vector<Tensor> gradients(is_needed_.size());
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (is_needed_[i])
        gradients[i] =
            sums_.front().as_strided((*parameters_)[i].sizes(), (*parameters_)[i].strides(), offsets_[i]);
    }
    return gradients;
  }

 private:
  const std::vector<Tensor>* parameters_;
  std::vector<bool> is_needed_;
  std::vector<int64_t> offsets_;
  std::vector<Tensor> sums_;
};

}  // namespace

Mapped forward(const LayerSequence& sequence, const Tensor& x, const Tensor& context, bool needs_value,
               Recording* recording) {
  return dispatch_dtype(x, [&]<class T>(T /*zero*/) {
    const int64_t rows = x.size(0);
    TiledSequence<T> bound(sequence, x, context, choose_tile_rows(rows));
    bound.job.is_single_row = rows == 1 && recording == nullptr;
    Mapped result{make_empty({rows, needs_value ? x.size(1) : 0}, x), make_empty({rows}, x)};
    if (recording != nullptr)
      *recording = {allocate_pooled(bound.tiling.tiles * bound.get_tape_size(), x), choose_tile_rows(rows)};
    T* tapes = recording != nullptr ? recording->tape.data_ptr<T>() : nullptr;
    const simd::StepArrays<const T> in{to_strided<const T>(x), to_strided<const T>(context), {}};
    const simd::StepArrays<T> out{to_strided<T>(result.value), {}, to_strided<T>(result.log_det)};
    bound.tiling.distribute_tiles([&](int64_t worker, simd::RowRange tile) {
      simd::forward(bound.job, tile, in, out, bound.get_tape(tapes, tile), bound.get_scratch(worker));
    });
    return result;
  });
}

std::vector<Tensor> backward(const LayerSequence& sequence, const Tensor& x, const Tensor& context,
                             const Recording& recording, const Mapped& d_result,
                             const std::vector<bool>& needs_gradient) {
  return dispatch_dtype(x, [&]<class T>(T /*zero*/) {
    const TiledSequence<T> bound(sequence, x, context, recording.tile_rows);
    const GradientSums<T> sums(sequence.parameters, {needs_gradient.begin() + 2, needs_gradient.end()},
                               bound.tiling.workers, x);
    std::vector<Tensor> gradients = {needs_gradient[0] ? make_empty(x.sizes(), x) : Tensor(),
                                     needs_gradient[1] ? make_empty(context.sizes(), x) : Tensor()};
    const simd::StepArrays<const T> d_out{
        to_strided<const T>(d_result.value), {}, to_strided<const T>(d_result.log_det)};
    const simd::StepArrays<T> d_in{to_strided<T>(gradients[0]), to_strided<T>(gradients[1]), {}};
    bound.tiling.for_each_worker([&](int64_t worker) {
      sums.for_each_tile(bound, worker, recording.tape.data_ptr<T>(),
                         [&](simd::RowRange tile, T* tape, T* scratch, simd::Gradients<T> d_parameters) {
                           simd::backward(bound.job, tile, d_out, d_in, d_parameters, tape, scratch);
                         });
    });
    gradients.append_range(sums.reduce_gradients());
    return gradients;
  });
}

ValueAndGradients compute_value_and_gradients(const LayerSequence& sequence, const Tensor& x,
                                              const Tensor& context, const Tensor& d_log_det) {
  return dispatch_dtype(x, [&]<class T>(T /*zero*/) {
    const TiledSequence<T> bound(sequence, x, context, choose_tile_rows(x.size(0)));
    const std::vector<bool> needs_gradient(
        std::from_range, std::views::transform(sequence.parameters, &Tensor::requires_grad));
    const Tensor tapes = allocate_pooled(bound.tiling.workers * bound.get_tape_size(), x);
    const GradientSums<T> sums(sequence.parameters, needs_gradient, bound.tiling.workers, x);
    const Tensor log_det = make_empty({x.size(0)}, x);
    const simd::StepArrays<const T> in{to_strided<const T>(x), to_strided<const T>(context), {}};
    const simd::StepArrays<T> out{{}, {}, to_strided<T>(log_det)};
    const simd::StepArrays<const T> d_out{{}, {}, to_strided<const T>(d_log_det)};
    bound.tiling.for_each_worker([&](int64_t worker) {
      T* tape = tapes.data_ptr<T>() + worker * bound.get_tape_size();
      sums.for_each_tile(bound, worker, nullptr,
                         [&](simd::RowRange tile, T* /*tape*/, T* scratch, simd::Gradients<T> d_parameters) {
                           simd::forward(bound.job, tile, in, out, tape, scratch);
                           simd::backward(bound.job, tile, d_out, {}, d_parameters, tape, scratch);
                         });
    });
    return ValueAndGradients{log_det, sums.reduce_gradients()};
  });
}

}  // namespace dgm::tiled
