#include <set>
#include <string>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/incident_files/atomic_write.h"
#include "server/incident_files/incident_folder.h"
#include "server/incident_files/saved_incidents.h"
#include "server/render/text.h"
#include "tests/server/render/fixture.h"

namespace hangdog::incident_files {
namespace {

namespace fs = std::filesystem;
using render::Mismatch;
using ::testing::HasSubstr;

template <typename T>
std::string Error(const absl::StatusOr<T>& result) {
  return std::string(result.status().message());
}

class Folder : public ::testing::Test {
 protected:
  void SetUp() override {
    const std::string name = std::string("hangdog-") +
                             ::testing::UnitTest::GetInstance()->current_test_info()->name() + "-";
    for (int i = 0; root_.empty(); ++i) {
      const fs::path path = fs::temp_directory_path() / (name + std::to_string(i));
      if (fs::create_directory(path)) root_ = path;
    }
    fs::current_path(root_);
  }
  void TearDown() override {
    fs::current_path(before_);
    fs::remove_all(root_);
  }

  static std::set<std::string> Names(const fs::path& folder) {
    std::set<std::string> names;
    for (const auto& entry : fs::directory_iterator(folder)) {
      names.insert(entry.path().filename().string());
    }
    return names;
  }
  static v1::Incident Saying(const std::string& summary) {
    v1::Incident incident = Mismatch();
    incident.set_summary(summary);
    return incident;
  }
  static std::string SummaryIn(const fs::path& file) {
    return ReadIncidentFile(file).value().incidents(0).summary();
  }

 private:
  fs::path before_ = fs::current_path();
  fs::path root_;
};

TEST_F(Folder, IsMadeAtTheFirstSaveAndIsNewForEachRun) {
  IncidentFolder first("");
  IncidentFolder second("");
  EXPECT_TRUE(Names(".").empty());
  const fs::path path = first.Save(1, Mismatch()).value();
  EXPECT_THAT(path.generic_string(),
              ::testing::MatchesRegex("hangdog-reports/....-..../incident-001.txt"));
  EXPECT_EQ(render::Contents(path), render::FullText(Mismatch()));
  EXPECT_NE(second.Save(1, Mismatch())->parent_path(), path.parent_path());
  EXPECT_EQ(first.Save(2, Mismatch()).value(), path.parent_path() / "incident-002.txt");
}

TEST_F(Folder, ReplacesItsOwnFilesAndNoOthers) {
  ASSERT_TRUE(IncidentFolder("a/b").Save(1, Saying("earlier run")).ok());
  IncidentFolder folder("a/b");
  EXPECT_EQ(folder.Save(1, Saying("first")).value(), "a/b/incident-002.txt");
  EXPECT_EQ(folder.Save(1, Saying("second")).value(), "a/b/incident-002.txt");
  EXPECT_EQ(SummaryIn("a/b/incident-001.json"), "earlier run");
  EXPECT_EQ(SummaryIn("a/b/incident-002.json"), "second");
  EXPECT_EQ(Names("a/b").size(), 6);
}

TEST_F(Folder, IsMadeWithThoseAboveIt) {
  ASSERT_TRUE(IncidentFolder("a/../b/c/").Save(1, Saying("there")).ok());
  EXPECT_EQ(SummaryIn("b/c/incident-001.json"), "there");
}

TEST_F(Folder, IsSharedByConcurrentRuns) {
  constexpr int kRuns = 4;
  constexpr int kEach = 5;
  std::vector<std::jthread> runs;
  runs.reserve(kRuns);
  for (int run = 0; run < kRuns; ++run) {
    runs.emplace_back([run] {
      IncidentFolder folder("shared");
      for (int i = 1; i <= kEach; ++i) {
        EXPECT_TRUE(folder.Save(i, Saying(std::to_string((run * kEach) + i))).ok());
        // Whatever a reader finds meanwhile is whole.
        const auto files = FindIncidentFiles("shared").value();
        EXPECT_TRUE(ReadIncidentFile(files.back()).ok());
      }
    });
  }
  runs.clear();
  std::set<std::string> summaries;
  const auto files = FindIncidentFiles("shared").value();
  for (const fs::path& file : files) summaries.insert(SummaryIn(file));
  EXPECT_EQ(summaries.size(), kRuns * kEach);
  EXPECT_EQ(Names("shared").size(), 3 * kRuns * kEach);
}

TEST_F(Folder, NamesTheFixWhenItCannotWriteAndTriesAgain) {
  std::ofstream("blocked") << "a file";
  IncidentFolder folder("blocked/reports");
  EXPECT_THAT(Error(folder.Save(1, Mismatch())), HasSubstr("--report-dir"));
  EXPECT_THAT(Error(IncidentFolder("blocked/a", "bert").Save(1, Mismatch())),
              testing::EndsWith("with --state-dir"));
  fs::remove("blocked");
  EXPECT_EQ(folder.Save(1, Mismatch()).value(), "blocked/reports/incident-001.txt");
}

#ifdef _WIN32
TEST_F(Folder, NamesTheFixWhenAFileIsKeptOpenAndLeavesItWhole) {
  IncidentFolder folder("reports");
  ASSERT_TRUE(folder.Save(1, Saying("first")).ok());
  std::ifstream viewer("reports/incident-001.json");
  EXPECT_THAT(Error(folder.Save(1, Saying("second"))), HasSubstr("close the program"));
  EXPECT_EQ(SummaryIn("reports/incident-001.json"), "first");
  viewer.close();
  EXPECT_TRUE(folder.Save(1, Saying("second")).ok());
  EXPECT_EQ(SummaryIn("reports/incident-001.json"), "second");
}
#endif

TEST_F(Folder, AWriteThatFailsLeavesTheOldFile) {
  ASSERT_FALSE(WriteAtomically("verdict", "old"));
  fs::create_directory(HiddenName("verdict"));
  EXPECT_TRUE(WriteAtomically("verdict", "newer"));
  EXPECT_EQ(fs::file_size("verdict"), 3U);
}

TEST_F(Folder, IsFoundByAnyOfItsPaths) {
  const fs::path text = IncidentFolder("").Save(1, Mismatch()).value();
  const std::vector<fs::path> json = {fs::path(text).replace_extension(".json")};
  for (const fs::path& path : {text, json[0], fs::path(text).replace_extension(".html"),
                               text.parent_path(), fs::path("hangdog-reports")}) {
    EXPECT_EQ(FindIncidentFiles(path).value(), json) << path;
  }
}

TEST_F(Folder, WrongPathsGetAClearError) {
  EXPECT_THAT(Error(FindIncidentFiles("absent.json")), HasSubstr("cannot read absent.json"));
  EXPECT_THAT(Error(FindIncidentFiles(".")), HasSubstr("holds no incident"));
  std::ofstream("log.txt") << "epoch 1";
  EXPECT_THAT(Error(FindIncidentFiles("log.txt")), HasSubstr("hangdog explain"));
  EXPECT_THAT(Error(ReadIncidentFile("log.txt")), HasSubstr("hangdog explain"));
}

}  // namespace
}  // namespace hangdog::incident_files
