#include "cli/metrics_log.h"

#include <unistd.h>

#include "cli/messages.h"
#include "io/output_file.h"

namespace dgm::cli {

void MetricsLog::on_member_check(const std::string& member, const Progress& progress) {
  if (has_failed_) return;
  if (!file_) {
    const std::optional<int> descriptor = find_named_descriptor(path_);
    // fdopen does not truncate.
    file_.reset(descriptor ? ::fdopen(::dup(*descriptor), "w")
                           : std::fopen(path_.c_str(), append_ ? "a" : "w"));
  }
  const nlohmann::ordered_json line = {{"model", member},
                                       {"step", progress.step},
                                       {"epoch", progress.epoch()},
                                       {"seconds", progress.seconds},
                                       {"train_log_prob", -progress.loss},
                                       {"valid_log_prob", -progress.valid_loss.value_or(std::nan(""))}};
  has_failed_ =
      !file_ || std::fputs((line.dump() + "\n").c_str(), file_.get()) < 0 || std::fflush(file_.get()) != 0;
  if (has_failed_)
    warn(fmt::format("cannot write {}: {}; training continues without the log", path_,
                     std::generic_category().message(errno)));
}

}  // namespace dgm::cli
