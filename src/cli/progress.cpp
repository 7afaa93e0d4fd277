#include "cli/progress.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>

namespace dgm::cli {
namespace {

constexpr const char* kClearLine = "\r\033[K";

size_t get_terminal_width() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

std::string format_duration(double seconds) {
  const auto rounded_seconds = std::llround(seconds);
  if (seconds < 9.95) return fmt::format("{:.1f} s", seconds);
  if (rounded_seconds < 60) return fmt::format("{} s", rounded_seconds);
  if (rounded_seconds < 3600)
    return fmt::format("{} min {:02} s", rounded_seconds / 60, rounded_seconds % 60);
  return fmt::format("{} h {:02} min", rounded_seconds / 3600, rounded_seconds / 60 % 60);
}

ProgressDisplay::ProgressDisplay(std::optional<double> max_seconds)
    : is_terminal_(::isatty(STDERR_FILENO) != 0), max_seconds_(max_seconds) {}

void ProgressDisplay::on_step(Progress& progress) {
  constexpr int kBarWidth = 8;
  const double interval = is_terminal_ ? 0.1 : std::clamp(progress.seconds / 10, 2.0, 60.0);
  if (progress.seconds - last_update_seconds_ < interval) return;
  last_update_seconds_ = progress.seconds;

  std::optional<double> seconds_left = progress.seconds_left;
  if (max_seconds_)
    seconds_left = std::clamp(*max_seconds_ - progress.seconds, 0.0, seconds_left.value_or(INFINITY));
  std::string line = format_duration(progress.seconds);
  if (seconds_left) line += fmt::format(", about {} left", format_duration(*seconds_left));
  line += fmt::format("  epoch {}", std::ceil(progress.epoch()));
  if (!std::isnan(progress.loss)) line += fmt::format("  log_prob {:.3f}", -progress.loss);
  if (progress.valid_loss) line += fmt::format("  valid {:.3f}", -*progress.valid_loss);
  if (is_terminal_) {
    if (seconds_left) {
      const double fraction = progress.seconds / (progress.seconds + *seconds_left);
      line = fmt::format("[{:<{}}] {}", std::string(std::lround(fraction * kBarWidth), '='), kBarWidth, line);
    }
    std::fputs((kClearLine + line.substr(0, get_terminal_width() - 1)).c_str(), stderr);
  } else {
    std::fputs((line + "\n").c_str(), stderr);
  }
}

void ProgressDisplay::on_end(Progress& /*progress*/) {
  if (is_terminal_) std::fputs(kClearLine, stderr);
}

}  // namespace dgm::cli
