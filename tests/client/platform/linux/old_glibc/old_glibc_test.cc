// This program has the stand-ins linked in, and compares them with the glibc that it runs on.

#include <dlfcn.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <set>
#include <string>

namespace {

template <typename Function>
Function* InGlibc(Function* stand_in, const char* name) {
  auto* real = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
  EXPECT_NE(real, stand_in);
  return real;
}

TEST(OldGlibcTest, NamesSignalsAsGlibcDoes) {
  auto* real = InGlibc(sigabbrev_np, "sigabbrev_np");
  for (int signal = 1; signal <= NSIG; ++signal) EXPECT_STREQ(sigabbrev_np(signal), real(signal));
  EXPECT_EQ(sigabbrev_np(-1), nullptr);
}

TEST(OldGlibcTest, FindsTheUnwindTablesThatGlibcFinds) {
  auto* real = InGlibc(_dl_find_object, "_dl_find_object");
  for (void* code : {reinterpret_cast<void*>(&sigabbrev_np), dlsym(RTLD_NEXT, "qsort")}) {
    dl_find_object found{};
    dl_find_object expected{};
    ASSERT_EQ(_dl_find_object(code, &found), 0);
    ASSERT_EQ(real(code, &expected), 0);
    EXPECT_EQ(found.dlfo_eh_frame, expected.dlfo_eh_frame);
  }
  dl_find_object on_the_stack{};
  EXPECT_EQ(_dl_find_object(&on_the_stack, &on_the_stack), -1);
}

TEST(OldGlibcTest, RandomNumbersDiffer) {
  EXPECT_GT(std::set({arc4random(), arc4random(), arc4random()}).size(), 1);
}

TEST(OldGlibcTest, AWaitTimesOutOnceItsOwnClockHasReachedTheDeadline) {
  pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&mutex);
  for (const clockid_t clock : {CLOCK_MONOTONIC, CLOCK_REALTIME}) {
    timespec deadline{};
    clock_gettime(clock, &deadline);
    EXPECT_EQ(pthread_cond_clockwait(&condition, &mutex, clock, &deadline), ETIMEDOUT);
  }
  pthread_mutex_unlock(&mutex);
}

TEST(OldGlibcTest, AChildLosesTheDescriptorsFromTheFirstNamed) {
  const int kept = fcntl(STDOUT_FILENO, F_DUPFD, 100);
  const int lost = fcntl(STDOUT_FILENO, F_DUPFD, kept + 1);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  ASSERT_EQ(posix_spawn_file_actions_addclosefrom_np(&actions, lost), 0);

  std::string shell = "sh";
  std::string flag = "-c";
  std::string check = "test -L /proc/self/fd/" + std::to_string(kept) +
                      " && ! test -L /proc/self/fd/" + std::to_string(lost);
  const std::array<char*, 4> argv = {shell.data(), flag.data(), check.data(), nullptr};
  pid_t child = 0;
  ASSERT_EQ(posix_spawnp(&child, "sh", &actions, nullptr, argv.data(), environ), 0);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);

  posix_spawn_file_actions_destroy(&actions);
  close(kept);
  close(lost);
}

}  // namespace
