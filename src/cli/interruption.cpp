#include "cli/interruption.h"

#include <atomic>
#include <csignal>
#include <cstdio>
#include <ctime>

namespace dgm::cli {
namespace {

std::atomic<int> caught_signal = 0;
std::atomic<std::time_t> first_signal_time = 0;

void raise_with_default_action(int signal) {
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

// Ignore repeats within a second, since `timeout` and `mpiexec` may deliver one signal twice.
void handle_signal(int signal) {
  if (caught_signal.exchange(signal) == 0) first_signal_time = std::time(nullptr);
  if (first_signal_time > 0 && std::time(nullptr) - first_signal_time > 1) raise_with_default_action(signal);
}

}  // namespace

InterruptHandler::InterruptHandler() {
  std::signal(SIGINT, handle_signal);
  std::signal(SIGTERM, handle_signal);
  std::signal(SIGPIPE, SIG_IGN);
}

void InterruptHandler::on_step(Progress& progress) {
  if (caught_signal == 0) return;
  progress.interrupted = true;
  progress.stop_reason = "the run was interrupted";
}

void InterruptHandler::reraise_signal() {
  std::fflush(stdout);
  raise_with_default_action(caught_signal != 0 ? caught_signal.load() : SIGTERM);
}

}  // namespace dgm::cli
