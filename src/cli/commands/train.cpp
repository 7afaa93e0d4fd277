#include <nlohmann/json.hpp>

#include "api/resources.h"
#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/interruption.h"
#include "cli/messages.h"
#include "cli/metrics_log.h"
#include "cli/outputs.h"
#include "cli/progress.h"
#include "cli/run_lock.h"
#include "cli/runtime.h"
#include "dgm/api/fit.h"
#include "dgm/ensemble/ensemble.h"
#include "dgm/io/checkpoint_file.h"
#include "io/output_file.h"

namespace dgm::cli {
namespace {

TrainOptions parse_train_options(const Arguments& arguments) {
  TrainOptions options{.epochs = arguments.get_integer("epochs"),
                       .batch_size = arguments.get_integer("batch-size"),
                       .patience = arguments.get_integer("patience"),
                       .max_seconds = arguments.get_real("max-seconds"),
                       .valid_fraction = arguments.get_real("valid-fraction"),
                       .seed = parse_seed(arguments).value_or(0)};
  options.learning_rate = arguments.get_real("lr").value_or(options.learning_rate);
  options.weight_decay = arguments.get_real("weight-decay");
  options.team = get_cluster().process_group;
  return options;
}

FitOptions parse_fit_options(const Arguments& arguments, const Runtime& runtime) {
  FitOptions options{.model = arguments.get_string("model"),
                     .settings = arguments.get_pairs("set"),
                     .columns = arguments.get_list("columns"),
                     .drop = arguments.get_list("drop"),
                     .context = arguments.get_list("context"),
                     .weight = arguments.get_string("weight"),
                     .group = arguments.get_string("group"),
                     .types = arguments.get_pairs("type"),
                     .graph = arguments.get_string("graph"),
                     .valid = arguments.get_string("valid"),
                     .read_options = parse_read_options(arguments),
                     .train_options = parse_train_options(arguments),
                     .device = runtime.get_device(),
                     .dtype = runtime.get_dtype(),
                     .memory_bytes = arguments.get_string("memory")
                                         .transform(api::parse_memory_size)
                                         .value_or(api::get_default_memory_budget(get_cluster().local_size)),
                     .logger = runtime.make_logger()};
  for (const std::string& extent : arguments.get_list("image-shape"))
    options.image_shape.push_back(parse_integer("--image-shape", extent));
  if (arguments.has("columns") && options.columns.empty())
    fail<UsageError>("--columns: expected at least one column");
  return options;
}

void print_result(const Arguments& arguments, const Runtime& runtime, const Model& model,
                  const Progress& result, int64_t row_count) {
  const std::string path = parse_output_path(arguments);
  if (result.skipped_steps > 0)
    warn(fmt::format("skipped {} whose gradient was not finite", format_count(result.skipped_steps, "step")));
  const std::string validation =
      result.best_valid_loss ? fmt::format(", with validation log_prob {}{:.4f}",
                                           model.is_exact() ? "" : "at least ", -*result.best_valid_loss)
                             : "";
  const std::string outcome =
      result.step == 0 ? "solved"
      : model.as<TableModel>()->inner().as<Ensemble>() != nullptr
          ? "finished"
          : "stopped after " + format_count(std::llround(std::ceil(result.epoch())), "epoch");
  runtime.print_note(fmt::format("{} in {}: {}\nwrote {}{}", outcome, format_duration(result.seconds),
                                 result.stop_reason, path, validation));
  if (!arguments.has("json")) return;
  const nlohmann::ordered_json summary = {{"rows", row_count},
                                          {"epochs", result.epoch()},
                                          {"steps", result.step},
                                          {"seconds", result.seconds},
                                          {"train_log_prob", -result.loss},
                                          {"valid_log_prob", -result.best_valid_loss.value_or(std::nan(""))},
                                          {"stop_reason", result.stop_reason}};
  fmt::print("{}\n", summary.dump());
}

/// Returns the path `out` with symlinks resolved, or nullopt if `out` is a stream.
std::optional<std::filesystem::path> resolve_model_file(const std::string& out) {
  if (is_stream(out)) return std::nullopt;
  return std::filesystem::is_symlink(out) ? std::filesystem::weakly_canonical(out)
                                          : std::filesystem::path(out);
}

std::shared_ptr<Checkpoint> make_checkpoint(const std::filesystem::path& path, bool resume,
                                            const Runtime& runtime) {
  // Back up an existing checkpoint, in case --resume was omitted by mistake.
  if (std::filesystem::exists(path) && !resume && get_cluster().process_group.rank == 0) {
    std::filesystem::rename(path, path.string() + ".old");
    warn(fmt::format(
        "starting a new run; the previous checkpoint was renamed to {0}.old, and --resume reads {0}",
        path.string()));
  }
  if (!std::filesystem::exists(path) && resume)
    runtime.print_note(fmt::format("{} does not exist; starting a new run", path.string()));
  const auto file = std::make_shared<CheckpointFile>(path, resume);
  file->on_failure = [has_warned = false](const Error& error) mutable {
    if (!std::exchange(has_warned, true)) warn(fmt::format("{}; training continues", error.what()));
  };
  return file;
}

/// Returns the progress display and metrics log callbacks, which only rank 0 uses.
Callbacks make_reporting_callbacks(const Arguments& arguments, const Runtime& runtime, const Recipe& recipe) {
  Callbacks callbacks;
  if (!runtime.is_quiet())
    callbacks.push_back(std::make_shared<ProgressDisplay>(arguments.get_real("max-seconds")));
  if (const auto log = arguments.get_string("log"))
    callbacks.push_back(std::make_shared<MetricsLog>(*log, recipe.model, arguments.has("resume")));
  return callbacks;
}

void check_outputs(const Arguments& arguments) {
  OutputFile::check_writable(parse_output_path(arguments));
  if (!arguments.has("log")) return;
  const std::string log = parse_writable_path(arguments, "log");
  if (std::filesystem::weakly_canonical(log) ==
      std::filesystem::weakly_canonical(parse_output_path(arguments)))
    fail<UsageError>("--log and --out name the same file");
  OutputFile::check_writable(log);
}

void run_train(const Arguments& arguments) {
  const bool is_rank_zero = get_cluster().process_group.rank == 0;
  const std::string path = parse_required_output_path(arguments, "the model");
  if (get_cluster().process_group.size > 1 && arguments.operands().front() == "-")
    fail<UsageError>("under mpiexec, DATA must be a file, because every process reads it");
  const Runtime runtime(arguments);
  FitOptions fit_options = parse_fit_options(arguments, runtime);
  if (is_rank_zero) check_outputs(arguments);

  const std::optional<std::filesystem::path> model_file = resolve_model_file(path);
  const auto checkpoint =
      model_file.transform([](std::filesystem::path file) { return file += ".checkpoint"; });
  if (model_file && model_file->has_parent_path()) fit_options.spill_directory = model_file->parent_path();
  FitJob job(arguments.operands().front(), std::move(fit_options));
  const std::shared_ptr<TableModel> model = job.get_model().get_module();

  // Synchronize before locking: a failing rank aborts the others, which would leave a stale lock file.
  get_cluster().process_group.sum(0);
  std::optional<RunLock> lock;
  if (is_rank_zero && model_file) lock.emplace(*model_file);

  TrainOptions& options = job.get_train_options();
  if (is_rank_zero)
    options.callbacks = make_reporting_callbacks(arguments, runtime, model->inner().recipe().value());
  options.callbacks.push_back(std::make_shared<InterruptHandler>());
  if (checkpoint) options.checkpoint = make_checkpoint(*checkpoint, arguments.has("resume"), runtime);
  const Progress result = job.run();
  if (is_rank_zero) {
    job.get_model().save(path);
    if (checkpoint && !result.interrupted) std::filesystem::remove(*checkpoint);
    print_result(arguments, runtime, *model, result, job.get_row_count());
  }
  lock.reset();
  if (result.interrupted)
    warn(fmt::format("{} contains the best model so far; rerun the command with --resume to continue", path));
  std::fflush(stdout);  // mpiexec may drop output that follows MPI_Finalize
  leave_cluster();
  if (is_rank_zero && result.interrupted) InterruptHandler::reraise_signal();
}

}  // namespace

Command make_train_command() {
  const TrainOptions defaults;
  const Flags flags = {
      {"out", "MODEL", "the model file to write"},
      {"model", "NAME", "one of 'dgm models' (default auto)"},
      {"set", "KEY=VALUE", "a model option; repeatable"},
      {"config", "FILE.json", "any of these options, as a JSON object; flags take precedence",
       /*is_input=*/true},
      {"columns", "A,B", "the columns to model (default: all)"},
      {"drop", "A,B", "columns to exclude"},
      {"context", "A,B", "model the other columns given these"},
      {"weight", "COL", "a column of row weights"},
      {"group", "COL", "a column that identifies each row's subject (default: inferred)"},
      {"type", "COL=TYPE",
       "real, integer, categorical, date, positive, bounded:LO:HI or periodic:LO:HI; repeatable"},
      {"image-shape", "H,W[,C]", "treat the columns as the pixels of images"},
      {"graph", "FILE", "for bayes-net: lines 'parent -> child', or a DOT digraph (default: learned)",
       /*is_input=*/true},
      {"valid", "FILE", "validation rows", /*is_input=*/true},
      {"valid-fraction", "F",
       "the fraction of rows held out for validation (default about 0.1); 0 runs every epoch"},
      {"epochs", "N", "maximum number of epochs (default: depends on the row count)"},
      {"batch-size", "N", "rows per step (default: depends on the row count)"},
      {"lr", "RATE", fmt::format("the peak learning rate (default {})", defaults.learning_rate)},
      {"weight-decay", "RATE", "AdamW's weight decay (default: depends on the data)"},
      {"patience", "N",
       "epochs without validation improvement before stopping (default: depends on the data)"},
      {"max-seconds", "S", "a time limit; the best model so far is kept"},
      {"resume", "", "continue the interrupted run that was writing --out"},
      {"log", "FILE.jsonl", "write the losses at each validation check, as JSON Lines"},
      {"memory", "SIZE", "memory limit, such as 16G; excess rows spill to disk (default: 80% of available)"},
      make_json_flag()};
  return {"train",
          {"DATA"},
          "fit a model to a table",
          flags + make_runtime_flags() + make_input_flags(),
          run_train,
          /*is_distributed=*/true};
}

}  // namespace dgm::cli
