#include "dgm/tables/graph.h"

#include <algorithm>
#include <set>

#include "core/checks.h"
#include "core/text.h"
#include "tables/readers.h"

namespace dgm {
namespace {

using Nodes = std::vector<int64_t>;

class GraphBuilder {
 public:
  GraphBuilder(const std::string& path, const std::vector<std::string>& names)
      : path_(path), names_(names), index_(names) {}

  [[noreturn]] void fail_at_line(int64_t line, std::string_view reason) const {
    fail("{}, line {}: {}", path_, line, reason);
  }

  bool has_node(const std::string& name) const { return index_.find(name).has_value(); }

  int64_t find_node(const std::string& name, int64_t line) const {
    if (!has_node(name))
      fail_at_line(line, fmt::format("'{:.80}' is not one of the model's columns; {}", name,
                                     suggest_name(name, names_)));
    return index_.find(name).value();
  }

  void add_edges(const Nodes& parents, const Nodes& children, int64_t line) {
    constexpr size_t kMaxEdges = 2'000'000;
    listed_edge_count_ += parents.size() * children.size();
    if (listed_edge_count_ > kMaxEdges)
      fail_at_line(line, fmt::format("the graph exceeds the limit of {} edges", kMaxEdges));
    for (const int64_t parent : parents) {
      for (const int64_t child : children) edges_.insert({parent, child});
    }
  }

  std::vector<Edge> get_edges() const { return {edges_.begin(), edges_.end()}; }

 private:
  const std::string& path_;
  const std::vector<std::string>& names_;
  NameIndex index_;
  std::set<Edge> edges_;
  size_t listed_edge_count_ = 0;
};

std::string strip_quotes(std::string_view name) {
  const bool is_quoted =
      name.size() > 1 && name.front() == name.back() && (name.front() == '"' || name.front() == '\'');
  return std::string(is_quoted ? name.substr(1, name.size() - 2) : name);
}

/// Parses the statement `text`. The text between arrows is one name, which may contain spaces and brackets,
/// or else a comma-separated list.
void read_statement(std::string_view text, int64_t line, GraphBuilder& graph) {
  const bool has_arrow = text.contains("->");
  if (!has_arrow && !graph.has_node(strip_quotes(text)))
    graph.fail_at_line(line, fmt::format("'{:.80}' is not of the form 'parent -> child'", text));
  Nodes parents;
  for (size_t begin = 0; begin <= text.size();) {
    const size_t end = std::min(text.find("->", begin), text.size());
    const std::string operand(trim(text.substr(begin, end - begin)));
    if (operand.empty()) graph.fail_at_line(line, "expected a column name on each side of '->'");
    Nodes children;
    for (const std::string& name :
         graph.has_node(strip_quotes(operand)) ? std::vector{operand} : split_list(operand))
      children.push_back(graph.find_node(strip_quotes(name), line));
    graph.add_edges(parents, children, line);
    parents = std::move(children);
    begin = end + 2;
  }
}

void read_lines(std::string_view text, GraphBuilder& graph) {
  int64_t line = 0;
  for (const std::string& line_text : split_list(text, '\n')) {
    ++line;
    const std::string padded_line = " " + line_text;
    const size_t search_start =
        line_text.starts_with('#') || line_text.starts_with("//") ? 0 : padded_line.rfind('"') + 1;
    const size_t comment_start =
        std::min({padded_line.find(" #", search_start), padded_line.find("\t#", search_start),
                  padded_line.find(" //", search_start)});
    for (const std::string& statement : split_list(padded_line.substr(0, comment_start), ';')) {
      if (!statement.empty()) read_statement(statement, line, graph);
    }
  }
}

struct Token {
  std::string text;
  bool is_name;
  int64_t line;

  bool is_symbol(std::string_view symbol) const { return !is_name && text == symbol; }
};

/// Tokenizes `text`, dropping comments and bracketed attributes. An unterminated '[' is kept as a token.
std::vector<Token> tokenize_dot(std::string_view text) {
  std::vector<Token> tokens;
  int64_t line = 1;
  std::optional<Token> open_bracket;
  const auto find_end_of_delimiter = [&](std::string_view end, size_t from) {
    return std::min(text.find(end, from), text.size() - end.size()) + end.size();
  };
  const auto is_identifier_char = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '.' || c >= 0x80;
  };
  while (!text.empty()) {
    size_t length = text.starts_with("->") || text.starts_with("--") ? 2 : 1;
    std::optional<Token> token;
    if (!open_bracket && (text.starts_with('#') || text.starts_with("//"))) {
      length = find_end_of_delimiter("\n", 0);
    } else if (text.starts_with("/*")) {
      length = find_end_of_delimiter("*/", 2);
    } else if (text.starts_with('"')) {
      do length = find_end_of_delimiter("\"", length);
      while (length < text.size() && text[length - 2] == '\\');
      token = {strip_quotes(text.substr(0, length)), true, line};
    } else if (is_identifier_char(text.front())) {
      length = std::ranges::find_if_not(text, is_identifier_char) - text.begin();
      token = {std::string(text.substr(0, length)), true, line};
    } else if (text.front() == '[' || text.front() == ']') {
      open_bracket = text.front() == '[' ? std::optional(Token{"[", false, line}) : std::nullopt;
    } else if (!trim(text.substr(0, 1)).empty()) {
      token = {std::string(text.substr(0, length)), false, line};
    }
    if (token && !open_bracket) tokens.push_back(*token);
    line += std::ranges::count(text.substr(0, length), '\n');
    text.remove_prefix(length);
  }
  if (open_bracket) tokens.push_back(*open_bracket);
  return tokens;
}

bool is_dot(const std::vector<Token>& tokens) {
  const auto brace = std::ranges::find_if(tokens, [](const Token& token) { return token.is_symbol("{"); });
  const std::string first = tokens.empty() ? "" : to_lower(tokens.front().text);
  return brace != tokens.end() && brace - tokens.begin() < 4 &&
         (first == "digraph" || first == "strict" || first == "graph");
}

/// Adds the edges in `tokens` to `graph`. An operand of "->" is a name, a comma-separated list or a
/// brace-enclosed list. Other statements are ignored.
void read_dot(const std::vector<Token>& tokens, GraphBuilder& graph) {
  const auto parse_operand = [&](int64_t arrow, int64_t step) {
    const auto get_token = [&](int64_t i) -> const Token& {
      if (i < 0 || i >= std::ssize(tokens) || tokens[i].is_symbol("->") || tokens[i].is_symbol("=") ||
          tokens[i].is_symbol(":"))
        graph.fail_at_line(tokens[arrow].line,
                           "expected a column name, or names in braces, on each side of '->'");
      return tokens[i];
    };
    Nodes nodes;
    int64_t i = arrow + step;
    if (get_token(i).is_symbol(step > 0 ? "{" : "}")) {
      for (i += step; !get_token(i).is_symbol(step > 0 ? "}" : "{"); i += step) {
        if (!get_token(i).is_symbol(",") && !get_token(i).is_symbol(";"))
          nodes.push_back(graph.find_node(get_token(i).text, get_token(i).line));
      }
      return nodes;
    }
    for (nodes.push_back(graph.find_node(get_token(i).text, get_token(i).line));
         i + step >= 0 && i + step < std::ssize(tokens) && tokens[i + step].is_symbol(",");) {
      i += 2 * step;
      nodes.push_back(graph.find_node(get_token(i).text, get_token(i).line));
    }
    return nodes;
  };
  if (!tokens.back().is_symbol("}") && !tokens.back().is_symbol(";"))
    graph.fail_at_line(tokens.back().line, "unterminated bracket, brace, quote or comment");
  for (int64_t i = 0; i < std::ssize(tokens); ++i) {
    const std::string pair = i > 0 ? tokens[i - 1].text + tokens[i].text : "";
    if (tokens[i].is_symbol("--") || pair == "<-" || pair == "<->" || pair == "=>")
      graph.fail_at_line(tokens[i].line, "invalid edge direction: expected 'parent -> child'");
    if (!tokens[i].is_symbol("->")) continue;
    const Nodes parents = parse_operand(i, -1);
    graph.add_edges(parents, parse_operand(i, 1), tokens[i].line);
  }
}

}  // namespace

std::vector<Edge> read_graph(const std::string& path, const std::vector<std::string>& names) {
  constexpr size_t kMaxFileBytes = size_t{64} << 20U;
  Input input(path);
  input.read_as_text("");
  std::string text(input.peek(kMaxFileBytes + 1));
  if (text.size() > kMaxFileBytes)
    fail("{}: the graph file exceeds the limit of {} MiB", path, kMaxFileBytes >> 20U);
  input.check_text(text);
  if (!text.contains('\n')) std::ranges::replace(text, '\r', '\n');
  GraphBuilder graph(path, names);
  if (const std::vector<Token> tokens = tokenize_dot(text); is_dot(tokens)) {
    read_dot(tokens, graph);
  } else {
    read_lines(text, graph);
  }
  return graph.get_edges();
}

}  // namespace dgm
