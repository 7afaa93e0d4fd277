#include <torch/utils.h>

#include <map>

#include "api/query_cases.h"
#include "api/row_scorer.h"
#include "core/checks.h"
#include "core/tensors.h"
#include "core/text.h"
#include "dgm/montecarlo/query.h"
#include "dgm/tables/writer.h"

namespace dgm::api {
namespace {

/// Receives samples `x` [rows, features] and their `case_indices` [rows].
using SampleWriter = std::function<void(const torch::Tensor& x, const torch::Tensor& case_indices)>;

/// Returns the case index of each of `count` output rows, starting at row `first`.
torch::Tensor compute_case_indices(int64_t samples_per_case, int64_t first, int64_t count) {
  return torch::arange(first, first + count).floor_divide(samples_per_case);
}

/// Applies `compute(x, context)` to the rows whose `context` has no missing value. The other rows are NaN.
torch::Tensor map_rows_with_context(
    const torch::Tensor& x, const torch::Tensor& context,
    const std::function<torch::Tensor(const torch::Tensor&, const torch::Tensor&)>& compute) {
  if (!context.defined() || !context.isnan().any().item<bool>()) return compute(x, context);
  const torch::Tensor rows = (~context.isnan().any(1)).nonzero().squeeze(1);
  const torch::Tensor result =
      compute(x.index_select(0, rows.to(x.device())), gather_rows(context, rows)).cpu();
  return result.new_full({x.size(0), result.size(1)}, std::nan("")).index_copy_(0, rows, result);
}

/// The --given-file columns that are copied to the output: the --keep columns and the context.
class CaseColumns {
 public:
  CaseColumns(const SampleOptions& options, const QueryCases& cases, const Schema& schema) {
    const Table* table = cases.get_table();
    if (!options.keep.empty() && table == nullptr) fail<UsageError>("--keep requires --given-file");
    const auto copy_column = [&](int column, const Column* model_column) {
      return ColumnCopier(options.out, *table, {{column, model_column}}).copy(*table, column);
    };
    for (const int column :
         table != nullptr ? find_columns(*table, "keep", options.keep) : std::vector<int>()) {
      if (NameIndex(get_column_names(schema.context)).find(table->names()[column]))
        continue;  // copied as context
      kept_names.push_back(table->names()[column]);
      kept.push_back(copy_column(column, nullptr));
    }
    for (const auto& [i, model_column] : std::views::enumerate(schema.context)) {
      if (const std::optional<int> column = cases.find_table_column(std::ssize(schema.features) + i)) {
        context.push_back(copy_column(*column, &model_column));
      } else {
        append_cells({model_column}, cases.contexts().narrow(1, i, 1), context);
      }
    }
  }

  std::vector<std::string> kept_names;
  std::vector<Cells> kept, context;  ///< One row per case.
};

/// Groups `count` output rows, indexed from `first`, by case key, so that equal cases share one query.
std::vector<std::vector<int64_t>> group_rows_by_case(const QueryCases& cases, int64_t samples_per_case,
                                                     int64_t first, int64_t count) {
  std::map<std::vector<double>, size_t> group_indices;
  std::vector<std::vector<int64_t>> groups;
  for (int64_t row = 0; row < count;) {
    const int64_t index = (first + row) / samples_per_case;
    const std::vector<double> key = cases.get_case_key(index);
    if (std::ranges::any_of(key, [](double value) { return std::isnan(value); })) {  // missing context value
      row += samples_per_case - (first + row) % samples_per_case;
      continue;
    }
    const auto [entry, is_new] = group_indices.try_emplace(key, groups.size());
    if (is_new) groups.emplace_back();
    for (; row < count && (first + row) / samples_per_case == index; ++row)
      groups[entry->second].push_back(row);
  }
  return groups;
}

/// Samples all `cases` in shared batches. Requires that `cases` has no evidence.
void sample_directly(const TableModel& model, const QueryCases& cases, int64_t samples_per_case,
                     const at::Generator& generator, BatchExecutor& executor,
                     const SampleWriter& write_samples) {
  // LibTorch draws normals in blocks of 16, so a multiple of 16 makes the output independent of chunking.
  const int64_t chunk_rows = (ChunkSize().get_row_count(model.features()) + 15) / 16 * 16;
  const int64_t total_rows = samples_per_case * cases.count();
  const auto draw_noise = [&](int64_t first) {
    return sample_noise({std::clamp<int64_t>(total_rows - first, 0, chunk_rows), model.noise_features()},
                        model.tensor_options(), generator);
  };
  const Query query = cases.get_query(0);
  torch::Tensor next_noise = draw_noise(0);
  for (int64_t first = 0; first < total_rows; first += chunk_rows) {
    const torch::Tensor noise = next_noise;
    executor.enqueue_task([&] { next_noise = draw_noise(first + chunk_rows); });
    const torch::Tensor case_indices = compute_case_indices(samples_per_case, first, noise.size(0));
    const torch::Tensor context = gather_rows(cases.contexts(), case_indices);
    const auto sample_batch = [&](int64_t begin, int64_t end) {
      return map_rows_with_context(slice_rows(noise, begin, end), slice_rows(context, begin, end),
                                   [&](const torch::Tensor& z, const torch::Tensor& given) {
                                     return model.weighted_from_noise(query, z, given).x;
                                   });
    };
    write_samples(executor.map_batches(noise.size(0), model.features(), sample_batch), case_indices);
  }
}

/// Samples `cases` conditional on their evidence, and logs the quality of any importance weights.
void sample_given_evidence(const TableModel& model, const QueryCases& cases, int64_t samples_per_case,
                           const at::Generator& generator, const Logger& logger,
                           const SampleWriter& write_samples) {
  const int64_t chunk_rows = get_max_batch_rows(model.features());
  const int64_t total_rows = samples_per_case * cases.count();
  int64_t draws = 0;
  double effective_draws = 0;
  montecarlo::Sample worst;  // the case whose weights have the heaviest tail
  for (int64_t first = 0; first < total_rows; first += chunk_rows) {
    const int64_t count = std::min(chunk_rows, total_rows - first);
    const torch::Tensor x = torch::full({count, model.features()}, std::nan(""), torch::kDouble);
    for (const std::vector<int64_t>& rows : group_rows_by_case(cases, samples_per_case, first, count)) {
      const int64_t index = (first + rows.front()) / samples_per_case;
      try {
        const montecarlo::Sample sample = montecarlo::sample(
            model, cases.get_query(index), std::ssize(rows),
            {.context = slice_rows(cases.contexts(), index, index + 1), .generator = generator});
        draws += sample.draws;
        effective_draws += sample.effective_draws;
        if (sample.pareto_k > worst.pareto_k) worst = sample;
        x.index_copy_(0, torch::tensor(rows), sample.x.cpu());
      } catch (const Error& error) {
        if (cases.count() > 1) fail("row {} of --given-file: {}", index + 1, error.what());
        throw;
      }
    }
    write_samples(x, compute_case_indices(samples_per_case, first, count));
  }
  if (std::llround(effective_draws) == draws) return;
  logger.note(fmt::format("resampled {} from {} weighted draws, with an effective sample size of {:.0f}",
                          format_count(total_rows, "row"), draws, effective_draws));
  warn_about_heavy_weights(worst.pareto_k, worst.effective_draws, worst.draws, logger);
}

/// Returns `x` with NaN in the cells that `model` draws as missing. The query's cells remain.
torch::Tensor mask_missing_cells(const TableModel& model, const QueryCases& cases, const torch::Tensor& x,
                                 const torch::Tensor& case_indices, const at::Generator& generator) {
  if (model.missingness() == nullptr) return x;
  const torch::Tensor mask =
      model.sample_missing_cells(x, gather_rows(cases.contexts(), case_indices), generator).cpu();
  cases.clear_query_cells(mask, case_indices);
  return x.masked_fill(mask, std::nan(""));
}

}  // namespace
}  // namespace dgm::api

namespace dgm {

std::unique_ptr<Table> FittedModel::sample(int64_t count, const SampleOptions& options) const {
  constexpr int64_t kMaxSamples = 1'000'000'000'000;
  const at::Generator generator = api::make_sampling_generator(options.seed);
  const Schema& schema = model_->schema();
  const api::QueryCases cases(options, *model_, logger_);
  check_between("-n", count, 0, kMaxSamples / cases.count());

  const api::CaseColumns case_columns(options, cases, schema);
  std::vector<std::string> names = case_columns.kept_names;
  names.append_range(get_column_names(schema.columns()));
  if (options.with_log_prob) names.emplace_back("log_prob");
  TableWriter writer(options.out, names, count * cases.count(),
                     case_columns.kept.empty() ? schema.image : std::nullopt);
  const torch::NoGradGuard no_grad;
  api::BatchExecutor executor(*model_);
  api::RowScorer scorer(*model_);
  const auto compute_log_prob = std::bind_front(&api::RowScorer::score_rows, &scorer);
  // The mask has its own generator, so that `complete` does not change the other cells.
  const at::Generator mask_generator = make_generator(derive_seed(generator.current_seed(), 0));
  const api::SampleWriter write_samples = [&](const torch::Tensor& samples,
                                              const torch::Tensor& case_indices) {
    const torch::Tensor x =
        options.complete ? samples
                         : api::mask_missing_cells(*model_, cases, samples, case_indices, mask_generator);
    executor.run_pending_tasks();
    std::vector<Cells> blocks;
    for (const Cells& cells : case_columns.kept) blocks.push_back(take_rows(cells, case_indices));
    append_cells(schema.features, x, blocks);
    for (const Cells& cells : case_columns.context) blocks.push_back(take_rows(cells, case_indices));
    if (options.with_log_prob)
      blocks.emplace_back(
          api::map_rows_with_context(x, gather_rows(cases.contexts(), case_indices), compute_log_prob));
    executor.enqueue_task(writer.prepare_write(std::move(blocks)));
  };
  if (cases.has_evidence()) {
    api::sample_given_evidence(*cases.select_view(model_), cases, count, generator, logger_, write_samples);
  } else {
    api::sample_directly(*cases.select_view(model_), cases, count, generator, executor, write_samples);
  }
  executor.run_pending_tasks();
  return writer.commit();
}

}  // namespace dgm
