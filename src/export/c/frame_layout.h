#pragma once

#include <map>

#include "ir/program.h"

namespace dgm::c_export {

/// Assigns the variables of a Program to offsets in one stack array. Variables whose lifetimes are disjoint
/// share memory.
class FrameLayout {
 public:
  explicit FrameLayout(const Program& program);

  /// Returns the offset of the program's `address`, or nullopt if that holds a constant.
  std::optional<int64_t> find_offset(int64_t address) const;
  /// Returns the offset of the units of Program::networks[`network`].
  int64_t get_units_offset(size_t network) const { return variables_.at(get_units_address(network)).offset; }
  /// The scratch memory of all ops comes first.
  int64_t size() const { return size_; }

 private:
  struct Variable {
    int64_t size;
    int64_t first_use, last_use;  // as positions in the order of execution
    int64_t offset = 0;
  };

  static int64_t get_units_address(size_t network) { return -1 - static_cast<int64_t>(network); }
  void define_variable(int64_t address, int64_t size);
  void record_use(int64_t address);
  void visit_body(const Program& program, const ops::Body& body);
  void visit_instruction(const Program& program, const Program::Instruction& instruction);
  void assign_offsets();

  std::map<int64_t, Variable> variables_;  // by address
  int64_t position_ = 0, size_ = 1;
};

/// Returns the number of units in the levels of `layout` before `level`.
int64_t count_units(const NetworkLayout& layout, int level);

}  // namespace dgm::c_export
