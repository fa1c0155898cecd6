#include <string>
#include <vector>

#include "client/stacks/readers.h"
#include "common/text/format.h"
#include "gtest/gtest.h"

namespace hangdog::stacks {
namespace {

constexpr char kTwoThreads[] = R"(Thread 0x00007f01 (most recent call first):
  File "/lib/queue.py", line 171 in get

Thread 0x00007f02 (most recent call first):
  File "train.py", line 88 in save
  File "train.py", line 120 in <module>
)";

TEST(Faulthandler, TheLastThreadIsTheMainOne) {
  const std::vector<v1::ThreadStack> threads = ParseFaulthandlerDump(kTwoThreads);
  ASSERT_EQ(threads.size(), 2);
  EXPECT_FALSE(threads[0].main());
  EXPECT_TRUE(threads[1].main());
  ASSERT_EQ(threads[1].frames_size(), 2);
  EXPECT_EQ(PlaceText(threads[1].frames(0)), "train.py:88 in save");
}

TEST(Faulthandler, OnlyTheLastDumpCounts) {
  EXPECT_EQ(ParseFaulthandlerDump(std::string(kTwoThreads) + kTwoThreads).size(), 2);
}

TEST(Faulthandler, TheThreadThatCrashedComesFirst) {
  const std::vector<v1::ThreadStack> threads =
      ParseFaulthandlerDump(std::string(kTwoThreads) +
                            "Fatal Python error: Segmentation fault\r\n\r\n"
                            "Thread 0x01 [saver] (most recent call first):\r\n\r\n"
                            "Current thread 0x02 [loader] (most recent call first):\r\n"
                            "  File \"data.py\", line 7 in decode\r\n\r\n"
                            "Thread 0x03 [python] (most recent call first):\r\n");
  ASSERT_EQ(threads.size(), 3);
  EXPECT_EQ(threads[0].name(), "loader");
  EXPECT_EQ(threads[0].frames(0).function(), "decode");
  EXPECT_FALSE(threads[0].main());
  EXPECT_TRUE(threads[2].main());
}

TEST(Faulthandler, UndoesEscapesButKeepsBackslashes) {
  const std::vector<v1::ThreadStack> threads = ParseFaulthandlerDump(
      "Stack (most recent call first):\n"
      "  File \"C:\\users\\x41\\caf\\xe9.py\", line 3 in \\u20ac\n"
      "  File ???, line ??? in ???\n");
  ASSERT_EQ(threads.size(), 1);
  ASSERT_EQ(threads[0].frames_size(), 2);
  EXPECT_FALSE(threads[0].main());
  EXPECT_EQ(threads[0].frames(0).file(), "C:\\users\\x41\\café.py");
  EXPECT_EQ(threads[0].frames(0).function(), "€");
  EXPECT_EQ(threads[0].frames(1).line(), 0);
}

TEST(Faulthandler, OtherTextIsNoDump) {
  EXPECT_TRUE(ParseFaulthandlerDump("\xff\n  File \"a.py\", line 1 in f\n").empty());
}

TEST(PySpy, TheThreadWithTheProcessIdIsTheMainOne) {
  const std::vector<PythonThread> threads = ParsePySpyDump(
      R"([{"thread_id": 140737353971520, "os_thread_id": 40, "thread_name": null,
           "frames": [{"name": "step", "filename": "train.py", "line": 61}]},
          {"thread_id": 2, "os_thread_id": 41, "thread_name": "saver", "frames": []}])",
      40);
  ASSERT_EQ(threads.size(), 2);
  EXPECT_TRUE(threads[0].stack.main());
  EXPECT_EQ(threads[0].handle, 140737353971520);
  EXPECT_EQ(threads[0].stack.name(), "MainThread");
  EXPECT_EQ(PlaceText(threads[0].stack.frames(0)), "train.py:61 in step");
  EXPECT_FALSE(threads[1].stack.main());
}

TEST(PySpy, WithoutIdsTheOldestThreadIsTheMainOne) {
  const std::vector<PythonThread> threads =
      ParsePySpyDump(R"([{"thread_name": "new"}, {"thread_name": "old"}])", 40);
  ASSERT_EQ(threads.size(), 2);
  EXPECT_EQ(threads[0].stack.name(), "old");
  EXPECT_EQ(threads[0].stack.id(), 40);
}

TEST(PySpy, OtherTextIsNoDump) {
  for (const char* text : {"", "Error: no such process", "{}", "[]", "[{"}) {
    EXPECT_TRUE(ParsePySpyDump(text, 40).empty()) << text;
  }
}

}  // namespace
}  // namespace hangdog::stacks
