#include "client/gpu/inventory.h"

#include <cstdlib>
#include <thread>

#include "absl/time/clock.h"
#include "client/platform/system.h"
#include "gtest/gtest.h"
#include "tests/client/gpu/gpu_doubles.h"

namespace hangdog::gpu {
namespace {

class Gpus : public testing::Test {
 protected:
  Gpus() {
    Set(kLibraryPath.c_str(), GPU_DOUBLES);
    Set("FAKE_GPUS", "3");
    Set("FAKE_GPU_USED_MB", "5");
  }
  ~Gpus() override {
    for (const char* name : changed_) platform::UnsetVariable(name);
  }

  void Set(const char* name, const char* value) {
    SetVariable(name, value);
    changed_.push_back(name);
  }

  static v1::GpuInventory Discover(const std::vector<std::string>& environment) {
    return DiscoverGpus(environment, kDriverTimeout, HANGDOG_EXECUTABLE);
  }

 private:
  std::vector<const char*> changed_;
};

TEST_F(Gpus, TheGivenEnvironmentCountsAndNotOurOwn) {
  Set("CUDA_VISIBLE_DEVICES", "0");
  const v1::GpuInventory all = Discover({});
  EXPECT_EQ(all.visible_size(), 3);
  EXPECT_FALSE(all.has_cuda_visible_devices());

  const v1::GpuInventory some =
      Discover({"CUDA_VISIBLE_DEVICES=2,1", "NVIDIA_VISIBLE_DEVICES=all"});
  ASSERT_EQ(some.visible_size(), 2);
  EXPECT_EQ(some.visible(0).uuid(), all.visible(2).uuid());
  EXPECT_EQ(some.visible(0).used_bytes(), 5 << 20);
  EXPECT_EQ(some.installed(), 3);
  EXPECT_EQ(some.nvidia_visible_devices(), "all");

  const v1::GpuInventory none = Discover({"CUDA_VISIBLE_DEVICES="});
  EXPECT_EQ(none.driver(), v1::DRIVER_STATE_READY);
  EXPECT_EQ(none.visible_size(), 0);
}

TEST_F(Gpus, TheGivenEnvironmentChoosesTheDriverLibrary) {
  Set(kLibraryPath.c_str(), "/nonexistent");
  EXPECT_EQ(Discover({kLibraryPath + "=" GPU_DOUBLES, "no value"}).visible_size(), 3);
}

TEST_F(Gpus, ACrashInNvmlLosesOnlyItsOwnPart) {
  Set("FAKE_NVML_INIT", "crash");
  const v1::GpuInventory gpus = Discover({});
  EXPECT_EQ(gpus.visible_size(), 3);
  EXPECT_FALSE(gpus.has_installed());
}

TEST_F(Gpus, AChildThatCannotStartLeavesTheDriverUnknown) {
  const v1::GpuInventory gpus = DiscoverGpus({}, kDriverTimeout, "/nonexistent/hangdog");
  EXPECT_EQ(gpus.driver(), v1::DRIVER_STATE_UNSPECIFIED);
  EXPECT_FALSE(gpus.driver_error().empty());
}

TEST_F(Gpus, TheSamplerReturnsAtOnceAndFollowsTheMemory) {
  GpuMemorySampler sampler(HANGDOG_EXECUTABLE);
  const auto reaches = [&](absl::Time now, uint64_t used) {
    const absl::Time deadline = absl::Now() + absl::Minutes(1);
    while (absl::Now() < deadline) {
      const std::vector<v1::MemoryPool>& pools = sampler.Poll(now);
      if (pools.size() == 3 && pools[2].used_bytes() == used) return true;
      std::this_thread::yield();
    }
    return false;
  };
  EXPECT_TRUE(sampler.Poll(absl::UnixEpoch()).empty());
  ASSERT_TRUE(reaches(absl::UnixEpoch(), 5 << 20));
  Set("FAKE_GPU_USED_MB", "700");
  EXPECT_TRUE(reaches(absl::FromUnixSeconds(60), 700 << 20));
}

}  // namespace
}  // namespace hangdog::gpu
