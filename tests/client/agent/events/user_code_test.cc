#include "client/agent/events/user_code.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace hangdog::agent {
namespace {

using testing::ElementsAre;

std::vector<std::string> UserFiles(const std::vector<std::pair<std::string, std::string>>& stack) {
  Frames frames;
  for (const auto& [file, function] : stack) {
    v1::Frame& frame = *frames.Add();
    frame.set_file(file);
    frame.set_function(function);
  }
  MarkUserCode({"/py/site-packages/hangdog", "/py", "/py/site-packages/torch"}, frames);
  std::vector<std::string> files;
  for (const v1::Frame& frame : frames) {
    if (frame.user_code()) files.push_back(frame.file());
  }
  return files;
}

TEST(UserCodeTest, LeavesOutLibrariesAndWhatStartedTheChild) {
  EXPECT_THAT(UserFiles({{"/py/site-packages/torch/x.py", "barrier"},
                         {"/py/site-packages/lightning/y.py", "fit"},
                         {"/home/train.py", "main"},
                         {"/py/multiprocessing/process.py", "BaseProcess._bootstrap"},
                         {"<string>", "<module>"}}),
              ElementsAre("/home/train.py"));
}

TEST(UserCodeTest, WindowsPathsMatchInEitherCaseAndWithEitherSlash) {
  Frames frames;
  frames.Add()->set_file(R"(c:/python/lib\threading.py)");
  frames.Add()->set_file(R"(C:\Python\Library\train.py)");
  MarkUserCode({R"(C:\hangdog)", R"(C:\Python\Lib)"}, frames);
  EXPECT_FALSE(frames[0].user_code());
  EXPECT_TRUE(frames[1].user_code());
}

TEST(UserCodeTest, AnInstalledProgramIsTheUsers) {
  EXPECT_THAT(UserFiles({{"/py/site-packages/torch/x.py", "barrier"},
                         {"/py/site-packages/trainer/y.py", "fit"},
                         {"/py/runpy.py", "run"}}),
              ElementsAre("/py/site-packages/trainer/y.py"));
}

}  // namespace
}  // namespace hangdog::agent
