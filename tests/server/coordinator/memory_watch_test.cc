#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <map>

#include "tests/server/coordinator/exchange.h"

namespace hangdog::coordinator {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr uint64_t kMegabyte = 1 << 20;
constexpr uint64_t kLimit = 8000 * kMegabyte;

// The incidents of a job whose rank 1 alone uses a pool: `megabytes` of it at each second.
std::map<int, v1::Incident> Follow(v1::PoolKind kind, int seconds,
                                   const std::function<uint64_t(int)>& megabytes) {
  Coordinator coordinator({});
  std::map<int, v1::Incident> incidents;
  for (int second = 1; second <= seconds; ++second) {
    v1::WatchRequest report;
    report.set_host("box");
    report.set_sequence(second);
    v1::MemoryPool& pool = *report.mutable_memory()->add_pools();
    pool.set_kind(kind);
    pool.set_device_name("GTX 1080");
    pool.set_limit_bytes(kLimit);
    pool.set_used_bytes(megabytes(second) * kMegabyte);
    v1::Process& process = *report.add_processes();
    process.set_id(1);
    process.set_pid(812);
    process.set_private_bytes(pool.used_bytes());
    v1::Membership& membership = *process.add_memberships();
    membership.set_number(1);
    membership.set_rank(1);
    membership.set_world_size(2);
    membership.set_phase(v1::PHASE_JOINED);

    const absl::Time now = absl::UnixEpoch() + absl::Seconds(second);
    const v1::WatchResponse response = Exchange(coordinator, report, now);
    for (const auto& update : response.incidents()) incidents[update.number()] = update.incident();
  }
  return incidents;
}

uint64_t Leak(int second) { return 2000 + (10 * second); }

TEST(MemoryWatchTest, ALeakTowardsTheCommitLimitNamesTheRankThatGrows) {
  const auto incidents = Follow(v1::POOL_KIND_COMMIT, 590, Leak);
  ASSERT_EQ(incidents.size(), 1);
  const v1::Incident& warning = incidents.at(1);
  EXPECT_EQ(warning.kind(), kind::kCommitLimit);
  EXPECT_EQ(warning.severity(), severity::kWarning);
  EXPECT_THAT(warning.culprit_ranks(), ElementsAre(1));
  EXPECT_THAT(warning.evidence(0), HasSubstr("Rank 1 (pid 812) grew by"));
}

TEST(MemoryWatchTest, AGpuThatFillsUpBlamesNoRank) {
  const auto incidents = Follow(v1::POOL_KIND_GPU, 590, Leak);
  ASSERT_EQ(incidents.size(), 1);
  EXPECT_EQ(incidents.at(1).kind(), kind::kGpuOutOfMemory);
  EXPECT_THAT(incidents.at(1).summary(), HasSubstr("GTX 1080"));
  EXPECT_THAT(incidents.at(1).culprit_ranks(), IsEmpty());
}

TEST(MemoryWatchTest, AWarningIsTakenBackWhenUseLevelsOff) {
  const auto incidents =
      Follow(v1::POOL_KIND_RAM, 3000, [](int second) { return Leak(std::min(second, 585)); });
  ASSERT_EQ(incidents.size(), 1);
  EXPECT_TRUE(incidents.at(1).recovered());
}

}  // namespace
}  // namespace hangdog::coordinator
