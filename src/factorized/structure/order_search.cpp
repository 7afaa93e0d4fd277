#include "factorized/structure/order_search.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <random>
#include <unordered_map>

#include "backends/blocks.h"
#include "core/tensors.h"

namespace dgm {
namespace {

using NodeList = std::vector<int64_t>;
/// A subset of a node's candidate parents, with a bit for each.
using CandidateSet = uint64_t;

constexpr size_t kMaxParents = 8;
constexpr size_t kMaxCandidates = 32;
constexpr size_t kMaxInteractingCandidates = 12;
constexpr int kMaxInteractingParents = 4;
constexpr double kMinScoreGain = 1e-9;

/// Returns at most `max_count` parents of `node` among the nodes that are `allowed`, by forward selection.
NodeList select_forward(const RegressionScores& scores, int64_t node, torch::Tensor allowed,
                        size_t max_count) {
  constexpr int64_t kShortlistSize = 4;
  NodeList parents;
  allowed = allowed.clone();
  allowed[node] = false;
  for (double score = 0; parents.size() < max_count;) {
    const torch::Tensor gains = scores.estimate_gains(node, parents).masked_fill(~allowed, -HUGE_VAL);
    const torch::Tensor shortlist =
        std::get<1>(gains.topk(std::min(kShortlistSize, allowed.sum().item<int64_t>())));
    std::optional<int64_t> best;
    for (const int64_t candidate : to_indices(shortlist)) {
      parents.push_back(candidate);
      if (const double trial = scores.compute_score(node, parents); trial > score + kMinScoreGain)
        std::tie(score, best) = std::pair(trial, candidate);
      parents.pop_back();
    }
    if (!best) break;
    allowed[parents.emplace_back(*best)] = false;
  }
  return parents;
}

/// The best parents of one node within any subset of its candidates, with every result cached.
class ParentSelector {
 public:
  struct Selection {
    CandidateSet parents = 0;
    double score = 0;
  };

  ParentSelector(const RegressionScores& scores, int64_t node) : scores_(&scores), node_(node) {}

  const NodeList& candidates() const { return candidates_; }

  /// Returns false if `candidate` was already listed, or if the list is full.
  bool add_candidate(int64_t candidate) {
    if (candidates_.size() == kMaxCandidates || std::ranges::contains(candidates_, candidate)) return false;
    candidates_.push_back(candidate);
    return true;
  }

  /// Lets the first candidates interact, and finds the pairs that matter only together.
  void update_interactions() {
    const NodeList nodes(std::from_range, candidates_ | std::views::take(kMaxInteractingCandidates));
    if (nodes == interactions_.nodes) return;
    interactions_ = scores_->compute_interactions(node_, nodes);
    moves_.clear();
    for (size_t i = 0; i < nodes.size(); ++i) {
      for (size_t j = 0; j < i; ++j) {
        const auto [first, second] = std::pair(CandidateSet{1} << i, CandidateSet{1} << j);
        if (get_score(first | second) > 0 && std::min(get_score(first), get_score(second)) < 0)
          moves_.push_back(first | second);
      }
    }
  }

  NodeList list_nodes(CandidateSet set) const {
    NodeList nodes;
    for (; set != 0; set &= set - 1) nodes.push_back(candidates_[std::countr_zero(set)]);
    return nodes;
  }

  /// Adds or removes one of the `allowed` parents at a time, while that raises the score.
  Selection select_parents(CandidateSet allowed) {
    if (const auto found = selections_.find(allowed); found != selections_.end()) return found->second;
    Selection best;
    for (CandidateSet current = ~CandidateSet{0}; current != best.parents;) {
      current = best.parents;
      const bool is_full = std::cmp_equal(std::popcount(current), kMaxParents);
      for (CandidateSet rest = is_full ? current : allowed; rest != 0; rest &= rest - 1) {
        const CandidateSet trial = current ^ (CandidateSet{1} << std::countr_zero(rest));
        if (const double score = get_score(trial); score > best.score + kMinScoreGain) best = {trial, score};
      }
      for (const CandidateSet pair : moves_) {
        const CandidateSet trial = current | pair;
        if ((trial & allowed) != trial || std::popcount(trial) > kMaxInteractingParents) continue;
        if (const double score = get_score(trial); score > best.score + kMinScoreGain) best = {trial, score};
      }
    }
    return selections_[allowed] = best;
  }

 private:
  double get_score(CandidateSet parents) {
    const auto [entry, is_new] = set_scores_.try_emplace(parents);
    if (!is_new) return entry->second;
    const NodeList nodes = list_nodes(parents);
    entry->second = scores_->compute_score(node_, nodes);
    if (nodes.size() > 1 && nodes.size() <= kMaxInteractingParents &&
        (parents >> interactions_.nodes.size()) == 0)
      entry->second = std::max(entry->second, scores_->compute_score(node_, nodes, &interactions_));
    return entry->second;
  }

  const RegressionScores* scores_;
  int64_t node_;
  NodeList candidates_;
  Interactions interactions_;
  std::vector<CandidateSet> moves_;  // pairs that are added at once
  std::unordered_map<CandidateSet, double> set_scores_;
  std::unordered_map<CandidateSet, Selection> selections_;
};

class OrderSearch {
 public:
  explicit OrderSearch(const RegressionScores& scores)
      : scores_(&scores), neighbors_(scores.node_count()), positions_(scores.node_count()) {
    for (int64_t node = 0; node < scores.node_count(); ++node) selectors_.emplace_back(scores, node);
  }

  /// Makes each node and its forward selection candidates of each other. With `uses_order`, the selection is
  /// among its predecessors. Returns whether any candidate is new.
  bool add_candidates(bool uses_order) {
    const torch::Tensor positions = torch::tensor(positions_, torch::kDouble);
    std::vector<NodeList> selections(selectors_.size());
    run_in_parallel(scores_->node_count(), [&](int64_t node) {
      selections[node] =
          select_forward(*scores_, node, positions < (uses_order ? positions_[node] : HUGE_VAL),
                         uses_order ? kMaxParents : kMaxParents + 4);
      if (!uses_order) selections[node].append_range(scores_->find_dependent_nodes(node, kMaxParents / 2));
    });
    bool has_added = false;
    for (const auto& [node, selection] : std::views::enumerate(selections)) {
      for (const int64_t other : selection) has_added |= selectors_[node].add_candidate(other);
    }
    for (const auto& [node, selection] : std::views::enumerate(selections)) {
      for (const int64_t other : selection) {
        selectors_[other].add_candidate(node);
        if (std::ranges::contains(neighbors_[node], other)) continue;
        neighbors_[node].push_back(other);
        neighbors_[other].push_back(node);
      }
    }
    run_in_parallel(scores_->node_count(), [&](int64_t node) { selectors_[node].update_interactions(); });
    return has_added;
  }

  /// Optimizes the current order, and those from a few other starts, and keeps the best one.
  void run_restarts(int restart_count) {
    std::vector<double> best_positions;
    double best_score = -HUGE_VAL;
    for (int restart = 0; restart <= restart_count; ++restart) {
      if (restart > 0) std::ranges::generate(positions_, [&] { return draw_uniform(); });
      if (const double score = optimize_order(); score > best_score + kMinScoreGain)
        std::tie(best_score, best_positions) = std::pair(score, positions_);
    }
    positions_ = best_positions;
  }

  std::vector<NodeList> get_parents() {
    std::vector<NodeList> parents;
    for (int64_t node = 0; node < scores_->node_count(); ++node)
      parents.push_back(selectors_[node].list_nodes(select_parents(node).parents));
    return parents;
  }

  void use_column_order() { positions_ = to_vector(torch::arange(scores_->node_count())); }

 private:
  double draw_uniform() { return std::ldexp(static_cast<double>(engine_()), -64); }

  ParentSelector::Selection select_parents(int64_t node) {
    CandidateSet allowed = 0;
    for (const auto [bit, candidate] : std::views::enumerate(selectors_[node].candidates()))
      allowed |= CandidateSet{positions_[candidate] < positions_[node]} << bit;
    return selectors_[node].select_parents(allowed);
  }

  /// Moves `node` to a random position in the best gap between its neighbors. A move that keeps the score
  /// lets the search cross plateaus.
  void move_node(int64_t node) {
    NodeList& neighbors = neighbors_[node];
    if (neighbors.empty()) return;
    std::ranges::sort(neighbors, {}, [&](int64_t other) { return positions_[other]; });
    double position = positions_[node] = positions_[neighbors.front()] - 1;
    double best_score = 0;
    double neighbor_gain = 0;
    for (const auto [index, other] : std::views::enumerate(neighbors)) {
      const double low = positions_[other];
      const double high = index + 1 < std::ssize(neighbors) ? positions_[neighbors[index + 1]] : low + 1;
      neighbor_gain -= select_parents(other).score;
      positions_[node] = std::lerp(low, high, 0.1 + 0.8 * draw_uniform());
      neighbor_gain += select_parents(other).score;
      const double score =
          neighbor_gain + select_parents(node).score + kMinScoreGain * (draw_uniform() - 0.5);
      if (score > best_score) std::tie(best_score, position) = std::pair(score, positions_[node]);
    }
    positions_[node] = position;
  }

  /// Sweeps over the nodes until a few sweeps gain nothing, and returns the total score.
  double optimize_order() {
    constexpr int kMaxSweeps = 60;
    constexpr int kMaxIdleSweeps = 4;
    double best_score = -HUGE_VAL;
    for (int sweep = 0, idle_count = 0; sweep < kMaxSweeps && idle_count < kMaxIdleSweeps; ++sweep) {
      positions_ = to_vector(torch::tensor(positions_, torch::kDouble).argsort(/*stable=*/true, 0).argsort());
      double score = 0;
      for (int64_t node = 0; node < scores_->node_count(); ++node) move_node(node);
      for (int64_t node = 0; node < scores_->node_count(); ++node) score += select_parents(node).score;
      idle_count = score > best_score + 1e-6 ? 0 : idle_count + 1;
      best_score = score;
    }
    return best_score;
  }

  const RegressionScores* scores_;
  std::vector<ParentSelector> selectors_;
  std::vector<NodeList> neighbors_;
  std::vector<double> positions_;
  std::mt19937_64 engine_{0};  // NOLINT(bugprone-random-generator-seed): the search is deterministic
};

}  // namespace

std::vector<std::vector<int64_t>> search_orders(const RegressionScores& scores) {
  constexpr int kMaxRefinements = 3;
  OrderSearch search(scores);
  search.use_column_order();
  search.add_candidates(/*uses_order=*/false);
  search.run_restarts(static_cast<int>(std::min<int64_t>(8, 400 / scores.node_count())));
  for (int i = 0; i < kMaxRefinements && search.add_candidates(/*uses_order=*/true); ++i)
    search.run_restarts(0);
  return search.get_parents();
}

}  // namespace dgm
