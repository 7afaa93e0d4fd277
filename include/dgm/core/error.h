#pragma once

#include <stdexcept>

namespace dgm {

/// An error with a user-facing message.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An invalid argument, such as an unknown name, an out-of-range value or a wrong shape.
class UsageError : public Error {
 public:
  using Error::Error;
};

}  // namespace dgm
