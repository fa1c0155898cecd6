// The named pipe by which ranks reach their agent, and who may open what.
#include "client/platform/windows/win32.h"
// After windows.h.
#include <aclapi.h>
#include <sddl.h>

#include <thread>

#include "client/platform/channels.h"
#include "client/platform/files.h"
#include "common/os/user_only_windows.h"
#include "tests/client/platform/windows/fixture.h"

namespace hangdog::platform {
namespace {

using LocalChannel = WindowsTest;
using PrivateFiles = WindowsTest;

Handle Connect(const LocalListener& listener) {
  return Handle(CreateFileW(Wide(listener.name()).c_str(), GENERIC_READ | GENERIC_WRITE, 0, nullptr,
                            OPEN_EXISTING, 0, nullptr));
}

// The security identifiers that the object's access list names.
std::vector<std::string> Admitted(HANDLE object) {
  ACL* list = nullptr;
  void* descriptor = nullptr;
  std::vector<std::string> users;
  GetSecurityInfo(object, SE_KERNEL_OBJECT, DACL_SECURITY_INFORMATION, nullptr, nullptr, &list,
                  nullptr, &descriptor);
  void* entry = nullptr;
  for (DWORD i = 0; list != nullptr && GetAce(list, i, &entry); ++i) {
    char* text = nullptr;
    ConvertSidToStringSidA(&static_cast<ACCESS_ALLOWED_ACE*>(entry)->SidStart, &text);
    users.emplace_back(text);
    LocalFree(text);
  }
  LocalFree(descriptor);
  return users;
}

TEST_F(LocalChannel, CarriesMoreThanItsBufferAndTellsWhenAClientHasGone) {
  const auto listener = LocalListener::Create(folder()).value();
  Handle first_client = Connect(*listener);
  const auto first = listener->Accept();
  const Handle second_client = Connect(*listener);
  const auto second = listener->Accept();
  ASSERT_TRUE(first && second);

  const std::string sent(1 << 20, 'x');
  std::string received(sent.size(), ' ');
  DWORD count = 0;
  {
    const std::jthread client(
        [&] { WriteFile(second_client.get(), sent.data(), sent.size(), &count, nullptr); });
    EXPECT_TRUE(second->Read(received));
  }
  EXPECT_TRUE(received == sent);
  EXPECT_TRUE(first->Write("hi"));
  EXPECT_EQ(ReadAvailable(first_client.get()), "hi");

  first_client.Close();
  EXPECT_TRUE(first->PeerHasGone());
  EXPECT_FALSE(first->Read(received));
  EXPECT_FALSE(first->Write("lost"));
  EXPECT_FALSE(second->PeerHasGone());
}

TEST_F(LocalChannel, AdmitsOnlyThisUser) {
  const auto listener = LocalListener::Create(folder()).value();
  EXPECT_THAT(Admitted(Connect(*listener).get()), testing::ElementsAre(os::CurrentUserSid()));
}

TEST_F(PrivateFiles, AreNeverReplaced) {
  EXPECT_TRUE(CreatePrivateFile(folder() / "token", "first").ok());
  EXPECT_TRUE(absl::IsAlreadyExists(CreatePrivateFile(folder() / "token", "second")));
  EXPECT_EQ(ReadFile(folder() / "token"), "first");
}

}  // namespace
}  // namespace hangdog::platform
