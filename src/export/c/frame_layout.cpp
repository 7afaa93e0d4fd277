#include "export/c/frame_layout.h"

#include <c10/util/overloaded.h>

#include <algorithm>

namespace dgm::c_export {
namespace {

std::vector<ops::Slot> list_operands(const Op& any_op) {
  using Slots = std::vector<ops::Slot>;
  return std::visit(
      c10::overloaded(
          [](const ops::Elementwise& op) { return Slots{op.a, op.b, op.c}; },
          [](const ops::Gather& op) {
            return Slots(std::from_range, std::views::transform(op.addresses, [](int64_t address) {
                           return ops::Slot{address, 1};
                         }));
          },
          [](const ops::Take& op) { return Slots{op.table, op.indices}; },
          [](const ops::SearchSorted& op) { return Slots{op.table, op.x}; },
          [](const ops::Reduce& op) { return Slots{op.x}; },
          [](const ops::MatMul& op) { return Slots{op.a, op.b}; },
          [](const ops::Mahalanobis& op) { return Slots{op.matrix, op.x}; },
          [](const ops::SampleCategorical& op) { return Slots{op.logits, op.noise}; },
          [](const ops::GaussianLogJoint& op) {
            return Slots{op.log_weights, op.log_factors, op.means, op.whiteners, op.covariances, op.x};
          },
          [](const ops::RunLayers& op) { return Slots{op.x, op.context}; },
          [](const ops::RunNetwork& op) { return Slots{op.copy, op.inputs}; },
          [](const ops::Switch& op) { return Slots{op.index}; },
          [](const ops::LogSumLoop& op) { return Slots{op.count, op.counter}; },
          [](const ops::Call& op) { return Slots{op.x, op.context}; }),
      any_op);
}

/// Returns the entry of `variables` that contains `address`, or null.
template <class Variables>
auto* find_variable(Variables& variables, int64_t address) {
  const auto next = variables.upper_bound(address);
  auto* const entry = next != variables.begin() ? &*std::prev(next) : nullptr;
  return entry != nullptr && entry->first >= 0 && address < entry->first + entry->second.size ? entry
                                                                                              : nullptr;
}

}  // namespace

int64_t count_units(const NetworkLayout& layout, int level) {
  int64_t count = 0;
  for (int previous = 0; previous < level; ++previous) count += layout.width(previous);
  return count;
}

FrameLayout::FrameLayout(const Program& program) {
  for (const ops::Slot& input : {program.input, program.context}) define_variable(input.offset, input.size);
  visit_body(program, program.main);
  assign_offsets();
}

std::optional<int64_t> FrameLayout::find_offset(int64_t address) const {
  const auto* entry = find_variable(variables_, address);
  return entry != nullptr ? std::optional(entry->second.offset + address - entry->first) : std::nullopt;
}

void FrameLayout::define_variable(int64_t address, int64_t size) {
  if (size > 0)
    variables_.try_emplace(address, size, position_, position_).first->second.last_use = position_;
}

void FrameLayout::record_use(int64_t address) {
  if (auto* entry = find_variable(variables_, address)) entry->second.last_use = position_;
}

void FrameLayout::visit_body(const Program& program, const ops::Body& body) {
  for (const Program::Instruction& instruction : program.blocks[body.block])
    visit_instruction(program, instruction);
  ++position_;
  record_use(body.result.offset);
}

void FrameLayout::visit_instruction(const Program& program, const Program::Instruction& instruction) {
  const auto& [op, result] = instruction;
  const int64_t start = ++position_;
  size_ = std::max(size_, get_scratch_size(op));
  define_variable(result.offset, result.size);
  if (const auto* run = std::get_if<ops::RunNetwork>(&op)) {
    const NetworkLayout& layout = program.networks[run->network].layout;
    define_variable(get_units_address(run->network), count_units(layout, layout.layers() + 1));
  } else if (const auto* choice = std::get_if<ops::Switch>(&op)) {
    for (const ops::Body& body : choice->cases) visit_body(program, body);
  } else if (const auto* loop = std::get_if<ops::LogSumLoop>(&op)) {
    define_variable(loop->counter.offset, 1);
    visit_body(program, loop->body);
    // The next iteration reads the same variables.
    for (Variable& variable : std::views::values(variables_)) {
      if (variable.first_use < start && variable.last_use > start) variable.last_use = position_;
    }
  }
  record_use(result.offset);
  for (const ops::Slot& operand : list_operands(op)) record_use(operand.offset);
}

// First fit, in the order of the variables' first uses.
void FrameLayout::assign_offsets() {
  const int64_t scratch_size = size_;
  std::vector<Variable*> ordered;
  for (Variable& variable : std::views::values(variables_)) ordered.push_back(&variable);
  std::ranges::stable_sort(ordered, {}, &Variable::first_use);
  std::vector<const Variable*> live;  // by offset
  for (Variable* variable : ordered) {
    std::erase_if(live, [&](const Variable* other) { return other->last_use < variable->first_use; });
    variable->offset = scratch_size;
    auto next = live.begin();
    for (; next != live.end() && (*next)->offset < variable->offset + variable->size; ++next)
      variable->offset = (*next)->offset + (*next)->size;
    live.insert(next, variable);
    size_ = std::max(size_, variable->offset + variable->size);
  }
}

}  // namespace dgm::c_export
