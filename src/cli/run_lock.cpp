#include "cli/run_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/checks.h"

namespace dgm::cli {

RunLock::RunLock(const std::filesystem::path& model_path)
    : path_(model_path.parent_path() / ("." + model_path.filename().string() + ".lock")) {
  while ((descriptor_ = ::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666)) >= 0) {
    if (::flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      ::close(descriptor_);
      fail("another 'dgm train' is writing {}; wait for it to finish, or pass a different --out",
           model_path.string());
    }
    // The previous holder may have unlinked the file between open and flock.
    if (struct stat status{}; ::fstat(descriptor_, &status) != 0 || status.st_nlink > 0) return;
    ::close(descriptor_);
  }
}

RunLock::~RunLock() {
  if (descriptor_ < 0) return;
  ::unlink(path_.c_str());
  ::close(descriptor_);
}

}  // namespace dgm::cli
