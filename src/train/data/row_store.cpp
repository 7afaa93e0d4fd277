#include "dgm/train/row_store.h"

#include <fcntl.h>
#include <unistd.h>

#include "core/checks.h"
#include "core/tensors.h"
#include "train/checkpoint/run_fingerprint.h"

namespace dgm {
namespace {

/// Repeats `transfer` (pread or pwrite) until all bytes of `tensor` are transferred. Returns 0 or an errno.
template <class Transfer>
int transfer_all(const Transfer& transfer, int descriptor, const torch::Tensor& tensor, int64_t offset) {
  for (size_t position = 0; position < tensor.nbytes();) {
    const ssize_t byte_count = transfer(descriptor, static_cast<char*>(tensor.data_ptr()) + position,
                                        tensor.nbytes() - position, offset + static_cast<int64_t>(position));
    if (byte_count <= 0) return byte_count < 0 ? errno : EIO;
    position += byte_count;
  }
  return 0;
}

}  // namespace

RowStore::RowStore(std::filesystem::path directory, int64_t capacity, uint64_t seed, ProcessGroup group)
    : directory_(std::move(directory)),
      capacity_(capacity),
      generator_(make_generator(seed)),
      group_(std::move(group)),
      keys_(torch::empty({0}, torch::kDouble)) {
  check_at_least("capacity", capacity, 2);
}

RowStore::~RowStore() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

void RowStore::add(const Dataset& rows) {
  if (!rows.x.defined() || rows.x.dim() != 2)
    fail<UsageError>("RowStore::add: x must have shape [rows, features]");
  if (rows.log_det.defined()) fail<UsageError>("RowStore::add: log_det must be undefined");
  for (const auto part : {&Dataset::x, &Dataset::context, &Dataset::weight, &Dataset::group}) {
    const torch::Tensor& reference = (buffers_.empty() ? rows : buffers_.front()).*part;
    if (reference.defined() != (rows.*part).defined())
      fail<UsageError>(
          "RowStore::add: context, weight and group must each be defined in every call or in none");
    if (reference.defined())
      check_shape("RowStore::add: x, context, weight or group", rows.*part,
                  part == &Dataset::weight || part == &Dataset::group
                      ? at::DimVector{rows.rows()}
                      : at::DimVector{rows.rows(), reference.size(-1)});
  }
  buffers_.push_back(rows.map_tensors(
      [](const torch::Tensor& part) { return part.detach().to(torch::kCPU, torch::kDouble); }));
  pending_rows_ += rows.rows();
  if (2 * pending_rows_ > capacity_) resample();
}

const Dataset& RowStore::get_sample() {
  if (buffers_.empty()) fail<UsageError>("RowStore is empty: call add first");
  resample();
  return buffers_.front();
}

void RowStore::resample() {
  buffers_ = {Dataset::concat(buffers_)};
  keys_ = at::cat({keys_, torch::rand({std::exchange(pending_rows_, 0)}, generator_, torch::kDouble)});
  if (keys_.size(0) <= capacity_) return;
  const torch::Tensor is_kept = keys_ <= std::get<0>(keys_.kthvalue(capacity_));
  const torch::Tensor evicted = (~is_kept).nonzero().squeeze(1);
  spill_rows(
      buffers_.front().select(evicted.take(torch::randperm(evicted.size(0), generator_, torch::kLong))));
  buffers_ = {buffers_.front().select(is_kept.nonzero().squeeze(1))};
  keys_ = keys_.masked_select(is_kept);
}

void RowStore::spill_rows(const Dataset& rows) {
  if (descriptor_ < 0) {
    std::string name = directory_ / ".dgm-rows-XXXXXX";
    descriptor_ = ::mkostemp(name.data(), O_CLOEXEC);
    if (descriptor_ < 0) throw_io_error(errno);
    ::unlink(name.c_str());
  }
  spilled_rows_ += rows.rows();
  spilled_weight_ += rows.total_weight();
  spilled_hash_ = hash_rows(rows, spilled_hash_);

  const Dataset shard = group_.get_shard(rows);
  torch::Tensor cells = concat_columns(concat_columns(shard.x, shard.context),
                                       shard.weight.defined() ? shard.weight.unsqueeze(1) : shard.weight);
  if (const torch::Tensor f32 = cells.to(torch::kFloat); f32.to(torch::kDouble).equal(cells)) cells = f32;
  if (const int error = transfer_all(::pwrite, descriptor_, cells.contiguous(), file_size_))
    throw_io_error(error);
  if (shard.rows() > 0) runs_.push_back({file_size_, shard.rows(), cells.scalar_type()});
  file_size_ += static_cast<int64_t>(cells.nbytes());
}

int64_t RowStore::window_count() const {
  return spilled_rows_ == 0 ? 0 : (spilled_rows_ - 1) / group_.size / capacity_ + 1;
}

void RowStore::read_rows(const Run& run, int64_t first, const torch::Tensor& cells) const {
  const torch::Tensor stored = torch::empty(cells.sizes(), run.dtype);
  const int64_t offset = run.offset + first * cells.size(1) * stored.element_size();
  if (const int error = transfer_all(::pread, descriptor_, stored, offset)) throw_io_error(error);
  cells.copy_(stored);
}

Dataset RowStore::read_window(int64_t index, uint64_t seed) const {
  check_between("window index", index, 0, window_count() - 1);
  const auto get_offset = [&](const Run& run, int64_t window) { return run.rows * window / window_count(); };
  const Dataset& reference = buffers_.front();
  const int64_t features = reference.x.size(1);
  const int64_t context_width = reference.context.defined() ? reference.context.size(1) : 0;
  int64_t rows = 0;
  for (const Run& run : runs_) rows += get_offset(run, index + 1) - get_offset(run, index);
  const torch::Tensor cells =
      torch::empty({rows, features + context_width + (reference.weight.defined() ? 1 : 0)}, torch::kDouble);

  // `seed` rotates each run by a different offset, so that the windows differ between epochs.
  for (int64_t filled = 0; const Run& run : runs_) {
    const auto rotation =
        static_cast<int64_t>(derive_seed(seed, run.offset) % static_cast<uint64_t>(run.rows));
    const int64_t first = (get_offset(run, index) + rotation) % run.rows;
    const int64_t count = get_offset(run, index + 1) - get_offset(run, index);
    const int64_t tail_count = std::min(count, run.rows - first);
    read_rows(run, first, cells.narrow(0, filled, tail_count));
    read_rows(run, 0, cells.narrow(0, filled + tail_count, count - tail_count));
    filled += count;
  }
  return {cells.narrow(1, 0, features),
          reference.context.defined() ? cells.narrow(1, features, context_width) : reference.context,
          reference.weight.defined() ? cells.select(1, -1) : reference.weight};
}

void RowStore::throw_io_error(int error) const {
  fail("cannot spill rows to directory {}: {}", directory_.string(), std::generic_category().message(error));
}

}  // namespace dgm
