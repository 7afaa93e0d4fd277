#include "dgm/io/checkpoint_file.h"

#include "core/checks.h"
#include "io/safetensors.h"

namespace dgm {
namespace {

void check_same_run(Checkpoint::Identity saved, const Checkpoint::Identity& current) {
  std::vector<std::string> changes;
  for (const auto& [name, value] : current) {
    const std::string& saved_value = saved[name];
    if (saved_value == value) continue;
    // If the model differs, omit the resulting option differences.
    if (name == "the model") fail("the model was {}, and is now {}", saved_value, value);
    changes.push_back(value.starts_with('#')
                          ? fmt::format("{} have changed", name)
                          : fmt::format("{} was {}, and is now {}", name, saved_value, value));
  }
  if (!changes.empty()) fail("{}", fmt::join(changes, "; "));
}

}  // namespace

State CheckpointFile::open(const Identity& identity) {
  identity_ = identity;
  if (!resume_ || !std::filesystem::exists(path_)) return State();
  try {
    Archive archive = read_archive(path_);
    check_same_run(archive.metadata, identity);
    return std::move(archive.tensors);
  } catch (const Error& error) {
    fail("cannot resume from {}: {}", path_.string(), error.what());
  }
}

void CheckpointFile::write(const State& state) {
  try {
    write_archive(path_, {identity_, state});
  } catch (const Error& error) {
    if (!on_failure) throw;
    on_failure(error);
  }
}

}  // namespace dgm
