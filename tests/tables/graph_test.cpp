#include "dgm/tables/graph.h"

#include "support/support.h"

namespace dgm::test {
namespace {

class GraphTest : public Fixture {
 protected:
  std::vector<Edge> parse_graph(std::string_view content) const {
    return read_graph(write_file("g.txt", content), {"a", "b", "mass [kg]", "id#"});
  }
};

TEST_F(GraphTest, ParsesEdgeListAndDotSyntax) {
  for (const char* content : {
           "a -> b\na -> mass [kg]\nb -> mass [kg]\n",
           "\xEF\xBB\xBF# a title\r\n\r\nA->B -> Mass [kg] # why\r\n\"a\" -> 'mass [kg]';\r\nid#",
           "a -> b\ra -> mass [kg]\rb -> mass [kg]\r",
           "a -> b, mass [kg]; b -> mass [kg]; a -> b",
           "digraph G { a -> b -> \"mass [kg]\"; a -> \"mass [kg]\" }",
           R"(// b -> a
strict digraph "x y"
{
  rankdir=LR
  node [shape=box, label="b -> a]"]
  /* b -> a */
  {a; b} -> "mass [kg]" [color=#ff0000]
  subgraph s { a -> b }
})",
       }) {
    EXPECT_EQ(parse_graph(content), std::vector<Edge>({{0, 1}, {0, 2}, {1, 2}})) << content;
  }
}

TEST_F(GraphTest, ErrorsReportLineNumber) {
  EXPECT_TRUE(throws_with_message([&] { parse_graph("a -> b\n\nb -> mas [kg]"); },
                                  {"g.txt, line 3", "did you mean 'mass [kg]'"}));
  EXPECT_TRUE(
      throws_with_message([&] { parse_graph("digraph {\na -> ids\n}"); }, {"line 2", "did you mean 'id#'"}));
  EXPECT_TRUE(throws_with_message([&] { parse_graph("a,b"); }, {"line 1", "'parent -> child'"}));
  EXPECT_TRUE(throws_with_message([&] { parse_graph("a ->"); }, {"each side"}));
  EXPECT_TRUE(throws_with_message([&] { parse_graph("digraph { a -> b [color=red\n b -> a }"); },
                                  {"line 1", "unterminated"}));
  EXPECT_TRUE(throws_with_message([&] { parse_graph("graph { a -- b }"); }, {"direction"}));
  EXPECT_TRUE(throws_with_message([&] { parse_graph("digraph { b <- a }"); }, {"direction"}));
}

}  // namespace
}  // namespace dgm::test
