#pragma once

#include "cli/arguments.h"

namespace dgm::cli {

// Each command is defined in commands/NAME.cpp and registered in main.cpp.
Command make_train_command();
Command make_eval_command();
Command make_score_command();
Command make_sample_command();
Command make_expect_command();
Command make_encode_command();
Command make_decode_command();
Command make_impute_command();
Command make_predict_command();
Command make_counterfactual_command();
Command make_report_command();
Command make_export_command();
Command make_info_command();
Command make_models_command();

}  // namespace dgm::cli
