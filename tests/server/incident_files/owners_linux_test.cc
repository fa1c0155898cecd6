#include <fcntl.h>
#include <grp.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <functional>
#include <string>

#include "gtest/gtest.h"
#include "server/incident_files/incident_folder.h"

namespace hangdog::incident_files {
namespace {

namespace fs = std::filesystem;

constexpr uid_t kRoot = 0;
constexpr uid_t kOwner = 5001;
constexpr uid_t kWriter = 5002;
constexpr uid_t kStranger = 5003;

class Owners : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = "/tmp/hangdog-owners-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    top = name;
    fs::permissions(top, static_cast<fs::perms>(0755));
  }
  void TearDown() override { fs::remove_all(top); }

  fs::path Make(const char* name, uid_t owner, mode_t mode) const {
    fs::path folder = top / name;
    fs::create_directory(folder);
    EXPECT_EQ(chown(folder.c_str(), owner, owner) + chmod(folder.c_str(), mode), 0);
    return folder;
  }

  static bool As(uid_t user, const std::function<bool()>& act) {
    const pid_t child = fork();
    if (child == 0) {
      _exit(setgroups(0, nullptr) == 0 && setgid(user) == 0 && setuid(user) == 0 && act() ? 0 : 1);
    }
    int status = 1;
    waitpid(child, &status, 0);
    return status == 0;
  }
  static bool Saves(uid_t user, const fs::path& folder) {
    return As(user, [&] { return IncidentFolder(folder).Save(1, v1::Incident()).ok(); });
  }
  static bool Reads(uid_t user, const fs::path& file) {
    return As(user, [&] { return open(file.c_str(), O_RDONLY) >= 0; });
  }

  fs::path top;
};

TEST_F(Owners, FilesAndFoldersAreClosedToOthers) {
  const mode_t before = umask(0);
  EXPECT_TRUE(IncidentFolder(top / "a/b/", "bert").Save(1, v1::Incident()).ok());
  umask(before);
  int count = 0;
  for (const auto& entry : fs::recursive_directory_iterator(top)) {
    EXPECT_EQ(static_cast<int>(entry.status().permissions()), entry.is_directory() ? 0700 : 0600);
    ++count;
  }
  EXPECT_EQ(count, 6);
}

class OtherUsersAsRoot : public Owners {
  void SetUp() override {
    Owners::SetUp();
    ASSERT_TRUE(As(kStranger, [] { return true; })) << "needs root";
  }
};

TEST_F(OtherUsersAsRoot, TheOwnerOfAMountedFolderReadsAndDeletesWhatAContainerSaves) {
  for (const uid_t writer : {kRoot, kWriter}) {
    const fs::path mounted = Make("mounted", kOwner, 0777);
    // The second run finds the folders of the first.
    ASSERT_TRUE(Saves(writer, mounted / "a/b") && Saves(writer, mounted / "a/b"));
    ASSERT_TRUE(Saves(writer, mounted));
    for (const char* file :
         {"a/b/incident-001.json", "a/b/incident-002.html", "incident-001.txt"}) {
      EXPECT_TRUE(Reads(kOwner, mounted / file)) << writer << file;
      EXPECT_TRUE(Reads(writer, mounted / file)) << writer << file;
      EXPECT_FALSE(Reads(kStranger, mounted / file)) << writer << file;
    }
    EXPECT_TRUE(As(kOwner, [&] { return fs::remove_all(mounted / "a") > 0; }));
    fs::remove_all(mounted);
  }
}

TEST_F(OtherUsersAsRoot, TheOwnerReadsWhatRootSavesInAnOutputFolderThatTheJobMade) {
  Make("mounted", kOwner, 0755);
  const fs::path open = Make("mounted/open", kRoot, 0755);
  const fs::path closed = Make("mounted/closed", kRoot, 0711);
  ASSERT_TRUE(Saves(kRoot, open) && Saves(kRoot, open / "a") && Saves(kRoot, closed));
  for (const char* file : {"incident-001.txt", "a/incident-001.json"}) {
    EXPECT_TRUE(Reads(kOwner, open / file)) << file;
    EXPECT_FALSE(Reads(kStranger, open / file)) << file;
  }
  EXPECT_FALSE(Reads(kOwner, closed / "incident-001.txt"));
}

TEST_F(OtherUsersAsRoot, NothingIsGivenAwayInASharedFolder) {
  const fs::path shared = Make("shared", kOwner, 01777);
  const fs::path decoy = Make("shared/decoy", kStranger, 0777);
  ASSERT_TRUE(Saves(kRoot, shared / "a") && Saves(kRoot, decoy) && Saves(kWriter, decoy));
  EXPECT_FALSE(Reads(kOwner, shared / "a/incident-001.json"));
  EXPECT_FALSE(Reads(kStranger, decoy / "incident-001.json"));
  EXPECT_FALSE(Reads(kStranger, decoy / "incident-002.json"));
}

TEST_F(OtherUsersAsRoot, NothingIsGivenAwayInTheUsersOwnFolder) {
  Make("lab", kOwner, 0755);
  const fs::path own = Make("lab/own", kWriter, 0775);
  ASSERT_TRUE(Saves(kWriter, own));
  EXPECT_FALSE(Reads(kOwner, own / "incident-001.json"));
}

}  // namespace
}  // namespace hangdog::incident_files
