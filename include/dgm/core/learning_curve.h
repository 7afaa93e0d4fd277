#pragma once

#include <string>
#include <vector>

namespace dgm {

/// One model's training history. Losses are means over rows in nats, or NaN if not measured.
struct LearningCurve {
  struct Point {
    double epoch, loss, valid_loss;
  };

  std::string model;
  std::vector<Point> points = {};
};

}  // namespace dgm
