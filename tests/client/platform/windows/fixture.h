// What the tests of the Windows platform layer share.
#ifndef HANGDOG_TESTS_CLIENT_PLATFORM_WINDOWS_FIXTURE_H_
#define HANGDOG_TESTS_CLIENT_PLATFORM_WINDOWS_FIXTURE_H_

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "client/platform/channels.h"
#include "client/platform/files.h"
#include "client/platform/system.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace hangdog::platform {

// Other processes take their own time.
inline bool Eventually(const std::function<bool()>& condition) {
  const absl::Time deadline = MonotonicNow() + absl::Seconds(60);
  while (!condition()) {
    if (MonotonicNow() > deadline) return false;
    absl::SleepFor(absl::Milliseconds(10));
  }
  return true;
}

class WindowsTest : public testing::Test {
 protected:
  // Its name has a space, and letters that no one code page holds.
  const std::filesystem::path& folder() const { return folder_->path(); }

  // Starts a program that is killed when the test ends, and returns its first line.
  std::string Start(const std::vector<std::string>& argv) {
    children_.push_back(ChildChannel::Start(argv).value());
    std::optional<std::string> line;
    EXPECT_TRUE(Eventually([&] { return (line = children_.back()->ReadLine()).has_value(); }));
    return line.value_or("0");
  }
  Pid StartForPid(const std::vector<std::string>& argv) { return std::stoi(Start(argv)); }

 private:
  std::unique_ptr<OwnedFolder> folder_ =
      OwnedFolder::Create(TemporaryFolders()[0], "tést 犬🐕-").value();
  std::vector<std::unique_ptr<ChildChannel>> children_;
};

}  // namespace hangdog::platform

#endif  // HANGDOG_TESTS_CLIENT_PLATFORM_WINDOWS_FIXTURE_H_
