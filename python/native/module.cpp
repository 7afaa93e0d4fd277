// The extension module dgm._native. dgm/_native.pyi declares its interface.

#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <torch/version.h>

#include "api/estimate_options.h"
#include "api/report/report_json.h"
#include "arrow_streams.h"
#include "call.h"
#include "column_types.h"
#include "dgm/export/export.h"
#include "dgm/io/model_file.h"
#include "dgm/latent/dlgm.h"
#include "io/output_file.h"
#include "keywords.h"
#include "tensor_operator.h"

namespace dgm::python {
namespace {

namespace nb = nanobind;

/// A TableModel that Python owns. Gradients flow only to the inputs of its methods.
struct NativeModel {
  explicit NativeModel(const FittedModel& model) : module(model.get_module()) {
    for (torch::Tensor& parameter : module->parameters()) parameter.requires_grad_(false);
  }

  /// Scores `data`, whose single row goes through an Evaluator that is built on the first such call.
  std::unique_ptr<Table> score_row(const FittedModel& model, const DataSource& data,
                                   ScoreOptions options) const {
    const std::scoped_lock lock(cache->mutex);
    if (!cache->evaluator && module->tensor_options().device().is_cpu())
      cache->evaluator = std::make_unique<Evaluator>(module);
    options.evaluator = cache->evaluator.get();
    return model.score(data, options);
  }

  struct Cache {
    std::mutex mutex;
    std::unique_ptr<Evaluator> evaluator;
  };

  std::shared_ptr<TableModel> module;
  int64_t operator_key = register_model(module);
  std::shared_ptr<Cache> cache = std::make_shared<Cache>();
};

/// Returns `function(arguments...)`, which runs without the GIL and can be cancelled. The caller has
/// converted all `keywords` to `arguments`.
template <class Function, class... Arguments>
auto run_call(const Call& call, const Keywords& keywords, const Function& function,
              const Arguments&... arguments) {
  keywords.check_all_used();
  const nb::gil_scoped_release release;
  const CancellationScope scope = call.make_scope();
  return std::invoke(function, arguments...);
}

/// Defines the method `name`(call, keywords), as `body`(run, keywords). `run` takes a method of FittedModel
/// and its arguments.
template <class Body>
void define_method(nb::class_<NativeModel>& type, const char* name, Body body) {
  type.def(name, [body](const NativeModel& self, Call& call, const nb::dict& values) {
    Keywords keywords(values);
    const auto run = [&](const auto& method, const auto&... arguments) {
      return run_call(call, keywords, method, FittedModel(self.module, call.make_logger()), arguments...);
    };
    return body(run, keywords);
  });
}

void define_table_methods(nb::class_<NativeModel>& type) {
  type.def("score", [](const NativeModel& self, Call& call, const nb::dict& values) {
    Keywords keywords(values);
    const auto score = [&self, is_single_row = keywords.get<bool>("is_single_row")](
                           const FittedModel& model, const DataSource& data, const ScoreOptions& options) {
      return is_single_row ? self.score_row(model, data, options) : model.score(data, options);
    };
    return run_call(call, keywords, score, FittedModel(self.module, call.make_logger()),
                    keywords.get_source("data"),
                    ScoreOptions{{.read_options = keywords.get_read_options()},
                                 keywords.get<bool>("by_column"),
                                 keywords.get<bool>("p_value"),
                                 keywords.get<bool>("explain")});
  });
  define_method(type, "sample", [](const auto& run, Keywords& keywords) {
    return run(&FittedModel::sample, keywords.get<int64_t>("n"),
               SampleOptions{.query = keywords.get_query(),
                             .given_file = keywords.find_source("given_file"),
                             .keep = keywords.get<std::vector<std::string>>("keep"),
                             .with_log_prob = keywords.get<bool>("with_log_prob"),
                             .complete = keywords.get<bool>("complete"),
                             .seed = keywords.find<uint64_t>("seed")});
  });
  define_method(type, "impute", [](const auto& run, Keywords& keywords) {
    return run(&FittedModel::impute, keywords.get_source("data"),
               ImputeOptions{.draw = keywords.get<bool>("draw"),
                             .seed = keywords.find<uint64_t>("seed"),
                             .read_options = keywords.get_read_options()});
  });
  define_method(type, "predict", [](const auto& run, Keywords& keywords) {
    return run(&FittedModel::predict, keywords.get_source("data"), keywords.get<std::string>("target"),
               PredictOptions{{.read_options = keywords.get_read_options()},
                              keywords.get("quantiles", PredictOptions().quantiles)});
  });
  define_method(type, "counterfactual", [](const auto& run, Keywords& keywords) {
    return run(&FittedModel::compute_counterfactuals, keywords.get_source("data"),
               keywords.get_query().interventions,
               CounterfactualOptions{.seed = keywords.find<uint64_t>("seed"),
                                     .read_options = keywords.get_read_options()});
  });
  for (const auto& [name, method] :
       {std::pair("encode", &FittedModel::encode), std::pair("decode", &FittedModel::decode)}) {
    define_method(type, name, [method](const auto& run, Keywords& keywords) {
      return run(method, keywords.get_source("data"),
                 RowOptions{.read_options = keywords.get_read_options()});
    });
  }
}

void define_summary_methods(nb::class_<NativeModel>& type) {
  define_method(type, "evaluate", [](const auto& run, Keywords& keywords) {
    const Evaluation result =
        run(&FittedModel::evaluate, keywords.get_source("data"),
            EvaluateOptions{keywords.find<std::string>("weight"), keywords.get_read_options()});
    return std::tuple(result.log_prob, result.std_error, result.row_count, result.skipped_row_count);
  });
  define_method(type, "expect", [](const auto& run, Keywords& keywords) {
    const Expectation result =
        run(&FittedModel::expect, keywords.get<std::string>("expression"), keywords.get_query(),
            api::make_estimate_options(keywords.find<int64_t>("n"), keywords.find<double>("tolerance"),
                                       keywords.find_choice("draws", api::get_draw_methods()),
                                       keywords.find<uint64_t>("seed")));
    return std::tuple(result.value, result.std_error, result.samples, result.effective_samples,
                      result.converged);
  });
  define_method(type, "report", [](const auto& run, Keywords& keywords) {
    const Report report =
        run(&FittedModel::make_report, keywords.get_source("data"),
            ReportOptions{.map = keywords.get<std::vector<std::string>>("map"),
                          .seed = keywords.get<uint64_t>("seed"),
                          .evaluation = {keywords.find<std::string>("weight"), keywords.get_read_options()},
                          .test = keywords.find_source("test"),
                          .synthetic = keywords.find_source("synthetic")});
    return std::tuple(report.page, api::format_report_json(report));
  });
  define_method(type, "to", [](const auto& run, Keywords& keywords) {
    const auto convert = [](const FittedModel& model, std::optional<torch::Device> device,
                            std::optional<torch::Dtype> dtype) {
      const std::shared_ptr<TableModel> copy = clone_module(*model.get_module());
      if (dtype) copy->to(*dtype);
      if (device) copy->to(*device);
      return NativeModel(FittedModel(copy));
    };
    return run(convert, keywords.find_device(), keywords.find_dtype());
  });
  define_method(type, "save", [](const auto& run, Keywords& keywords) {
    run(&FittedModel::save, keywords.get<std::string>("path"));
  });
  define_method(type, "export", [](const auto& run, Keywords& keywords) {
    const auto write_files = [](const FittedModel& model, const std::string& path, bool fortran) {
      export_model(*model.get_module(), path, {fortran});
    };
    run(write_files, keywords.get<std::string>("path"), keywords.get<bool>("fortran"));
  });
}

void define_properties(nb::class_<NativeModel>& type) {
  type.def_prop_ro("name", [](const NativeModel& self) { return self.module->inner().recipe()->model; })
      .def_prop_ro("feature_count", [](const NativeModel& self) { return self.module->features(); })

      .def_ro("operator_key", &NativeModel::operator_key)
      .def_prop_rw(
          "attributes", [](const NativeModel& self) { return self.module->attributes; },
          [](NativeModel& self, std::map<std::string, std::string> attributes) {
            self.module->attributes = std::move(attributes);
          })
      .def_prop_ro("columns", [](const NativeModel& self) { return self.module->schema().columns(); })
      .def_prop_ro("graph",
                   [](const NativeModel& self) {
                     std::vector<std::tuple<int64_t, int64_t>> edges;
                     for (const Edge& edge : self.module->schema().graph)
                       edges.emplace_back(edge.parent, edge.child);
                     return edges;
                   })
      .def("restore_types", [](const NativeModel& self, const Table& result, nb::handle example,
                               const std::map<std::string, std::string>& sources) {
        const std::unique_ptr<Table> example_table = import_table(example);
        const nb::gil_scoped_release release;
        return restore_column_types(result, self.module->schema(), *example_table, sources);
      });
}

void define_column(nb::module_& module) {
  const auto is_number = [](const Column& column) {
    return column.labels.empty() && column.clock == Clock::kNone;
  };
  nb::class_<Column>(module, "Column")
      .def_ro("name", &Column::name)
      .def_ro("labels", &Column::labels)
      .def_prop_ro("description", &Column::get_description)
      .def_prop_ro("is_number", is_number)
      .def_prop_ro("is_fractional", [=](const Column& column) {
        const auto& [step, origin] = column.grid;
        return is_number(column) && column.type == ColumnType::kReal &&
               (step == 0 || std::fmod(step, 1) != 0 || std::fmod(origin, 1) != 0);
      });
}

NativeModel fit_model(const std::shared_ptr<Call>& call, const nb::dict& values) {
  Keywords keywords(values);
  FitOptions options = keywords.get_fit_options();
  options.logger = call->make_logger();
  options.train_options.callbacks = {call};
  return NativeModel(run_call(*call, keywords, &fit, keywords.get_source("data"), options));
}

NativeModel load_model(Call& call, const nb::dict& values) {
  Keywords keywords(values);
  const auto read_file = [](const std::string& path, torch::Device device, std::optional<int64_t> samples) {
    const FittedModel model(load(path));
    model.get_module()->to(device);
    if (samples) check_between("samples", *samples, 1, Dlgm::kMaxSamples);
    if (auto* latent = model.get_module()->inner().as<Dlgm>(); latent != nullptr && samples)
      latent->set_eval_samples(*samples);
    return NativeModel(model);
  };
  return run_call(call, keywords, read_file, keywords.get<std::string>("path"),
                  keywords.find_device().value_or(torch::kCPU), keywords.find<int64_t>("samples"));
}

/// Sets the Python exception whose class is `name` in dgm._errors.
void set_error(const char* name, const std::string& message) {
  const nb::module_ errors = nb::module_::import_("dgm._errors");
  const nb::object text = errors.attr("translate_message")(
      nb::bytes(message.data(), message.size()).attr("decode")("utf-8", "replace"));
  PyErr_SetObject(errors.attr(name).ptr(), text.ptr());
}

void translate_exception(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const UsageError& error) {
    set_error("UsageError", error.what());
  } catch (const Error& error) {
    set_error("Error", error.what());
  } catch (const c10::Error& error) {
    set_error("Error", error.what_without_backtrace());
  }
}

}  // namespace
}  // namespace dgm::python

NB_MODULE(_native, module) {
  using namespace dgm::python;
  nb::register_exception_translator(translate_exception);
  module.attr("VERSION") = DGM_VERSION;
  module.attr("TORCH_VERSION") = TORCH_VERSION;
  nb::class_<Call>(module, "Call")
      .def(nb::init<>())
      .def("cancel", &Call::cancel)
      .def("get_status", &Call::get_status)
      .def("get_warnings", &Call::get_warnings);
  nb::class_<dgm::Table>(module, "Table")
      .def_prop_ro("names", &dgm::Table::names)
      .def(
          "__arrow_c_stream__",
          [](const dgm::Table& self, nb::handle /*requested_schema*/) { return export_table(self); },
          nb::arg("requested_schema") = nb::none());
  define_column(module);
  nb::class_<NativeModel> model_type(module, "Model");
  define_table_methods(model_type);
  define_summary_methods(model_type);
  define_properties(model_type);
  module.def("fit", &fit_model)
      .def("load", &load_model)
      .def("write_file", [](const std::string& path, const std::string& text) {
        dgm::OutputFile file(path);
        file.write(text);
        file.commit();
      });
}
