#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <memory>
#include <random>
#include <string>
#include <string_view>

#include "client/agent/events/probe_file.h"
#include "client/agent/events/process_log.h"

namespace hangdog::agent {
namespace {

constexpr uint32_t kNoteSlots = 4;

class TruncatedFileTest : public testing::Test {
 protected:
  TruncatedFileTest() {
    const probe::Header header{.magic = probe::kMagic, .note_slots = kNoteSlots};
    std::ofstream(path).write(reinterpret_cast<const char*>(&header), sizeof(header));
    std::filesystem::resize_file(path, probe::FileSize(kNoteSlots + probe::kEventSlots));
  }
  ~TruncatedFileTest() override { std::filesystem::remove(path); }

  absl::StatusOr<std::shared_ptr<ProbeFile>> Open() const {
    auto mapped = platform::MappedFile::Open(path);
    return mapped.ok() ? ProbeFile::Open(*std::move(mapped)) : mapped.status();
  }

  void Note(std::string_view json) const {
    const auto mapped = *platform::MappedFile::Open(path);
    auto* header = reinterpret_cast<probe::Header*>(mapped->bytes().data());
    probe::Append(header->note_head, probe::NoteSlots(header, kNoteSlots), 1, json);
  }

  const std::filesystem::path path = std::filesystem::temp_directory_path() /
                                     ("hangdog_test_" + std::to_string(std::random_device()()));
};

TEST_F(TruncatedFileTest, IsRefused) {
  ASSERT_TRUE(Open().ok());
  for (const size_t size : {probe::FileSize(kNoteSlots), sizeof(probe::Header) - 1, size_t{0}}) {
    std::filesystem::resize_file(path, size);
    EXPECT_FALSE(Open().ok()) << size;
  }
}

TEST_F(TruncatedFileTest, WhileItIsMappedOnlyLeavesItsRankUnwatched) {
  const std::shared_ptr<ProbeFile> file = *Open();
  Note(R"({"joining": {"rank": 0, "world_size": 2}})");
  ProcessLog log;
  const auto memberships = [&] {
    const Drained events = file->DrainEvents();
    log.Apply(file->DrainNotes(), events);
    v1::Process process;
    log.Summarize({}, process);
    return process.memberships_size();
  };
  ASSERT_EQ(memberships(), 1);

  std::filesystem::resize_file(path, 0);
  file->RequestStacks();
  EXPECT_EQ(memberships(), 0);
  EXPECT_FALSE(file->liveness().heartbeat.has_value());
}

TEST_F(TruncatedFileTest, AnyOtherBusErrorStillEndsTheProcess) {
  const std::shared_ptr<ProbeFile> file = *Open();
  EXPECT_DEATH((void)std::raise(SIGBUS), "");
}

}  // namespace
}  // namespace hangdog::agent
