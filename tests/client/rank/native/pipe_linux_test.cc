#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <memory>
#include <string>

#include "client/rank/native/os.h"

namespace hangdog::native::os {
namespace {

TEST(PipeTest, LeavesAloneADescriptorThatTheProgramHasClosedAndUsedAgain) {
  const std::string name = std::string(1, '\0') + "hangdog-pipe-test-" + std::to_string(getpid());
  sockaddr_un address{.sun_family = AF_UNIX};
  name.copy(address.sun_path, name.size());
  const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
  ASSERT_EQ(bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  ASSERT_EQ(listen(listener, 1), 0);
  std::array<int, 2> programs{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, programs.data()), 0);

  // The pipe gets the lowest free number.
  const int number = dup(listener);
  close(number);
  std::unique_ptr<Pipe> pipe = Pipe::Connect(name);
  ASSERT_NE(pipe, nullptr);
  const std::chrono::seconds timeout(60);
  ASSERT_EQ(pipe->Write("ours", timeout), Pipe::Outcome::kDone);

  ASSERT_EQ(dup2(programs[0], number), number);
  ASSERT_EQ(write(programs[1], "a", 1), 1);
  char byte = 0;
  EXPECT_EQ(pipe->Write("ours", timeout), Pipe::Outcome::kBroken);
  EXPECT_EQ(pipe->Read(&byte, 1, timeout), Pipe::Outcome::kBroken);
  pipe = nullptr;

  // Nothing was sent, taken, shut down or closed.
  EXPECT_EQ(read(programs[1], &byte, 1), -1);
  EXPECT_EQ(read(number, &byte, 1), 1);
  for (const int descriptor : {listener, programs[0], programs[1], number}) close(descriptor);
}

}  // namespace
}  // namespace hangdog::native::os
