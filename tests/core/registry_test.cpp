#include "support/support.h"

namespace dgm::test {
namespace {

using RegistryTest = Fixture;

TEST_F(RegistryTest, SuggestsNearestName) {
  EXPECT_TRUE(throws_with_message<UsageError>([] { make_model("nfs", 2); }, {"'nfs'", "did you mean 'nsf'"}));
  EXPECT_TRUE(throws_with_message<UsageError>([] { make_model("nsf", 2, 0, {{"hiden", "8"}}); },
                                              {"did you mean 'hidden'"}));
  EXPECT_TRUE(throws_with_message<UsageError>([] { make_model("nsf", 2, 0, {{"activation", "rleu"}}); },
                                              {"did you mean 'relu'"}));
  EXPECT_TRUE(throws_with_message<UsageError>([] { make_model("nsf", 2, 0, {{"zzz", "8"}}); },
                                              {"transforms, hidden"}));
}

TEST_F(RegistryTest, ValidatesOptionTypesAndRanges) {
  EXPECT_TRUE(throws_with_message<UsageError>([] { make_model("nsf", 2, 0, {{"bins", "2.5"}}); },
                                              {"bins", "an integer"}));
  EXPECT_TRUE(throws_with_message<UsageError>([] { make_model("nsf", 2, 0, {{"bins", "1"}}); },
                                              {"bins", "between 2 and"}));
  EXPECT_TRUE(throws_with_message<UsageError>([] { make_model("nsf", 2, 0, {{"hidden", "8,x"}}); },
                                              {"hidden", "'x'"}));
  EXPECT_THROW(make_model("nsf", 0), UsageError);
}

TEST_F(RegistryTest, MergesSettingsWithDefaults) {
  const Options options = registry().recipe("nsf", {{"hidden", " 16, 8"}, {"activation", "TANH"}}).options;
  EXPECT_EQ(options.integers("hidden"), std::vector<int64_t>({16, 8}));
  EXPECT_EQ(options.choice("activation"), "tanh");
  EXPECT_EQ(options.integer("bins"), 8);
}

TEST_F(RegistryTest, RegistersCustomModelAndRejectsDuplicate) {
  Registry custom_registry;
  const ModelSpec spec{"plain", "", {}, [](const Variables& variables, const Options&) {
                         return std::make_shared<StandardNormal>(variables.features);
                       }};
  custom_registry.add(spec);
  EXPECT_EQ(custom_registry.recipe("plain").build({3})->features(), 3);
  EXPECT_TRUE(throws_with_message<UsageError>([&] { custom_registry.add(spec); }, {"already registered"}));
}

TEST_F(RegistryTest, RejectsOversizedModelBeforeAllocating) {
  const InitScope scope(0, 1000);
  EXPECT_TRUE(throws_with_message<UsageError>([] { make_model("nsf", 9, 0, {{"hidden", "16384,16384"}}); },
                                              {"more than 1000 weights"}));
}

}  // namespace
}  // namespace dgm::test
