#include "common/text/gpu_advice.h"

#include "absl/strings/str_join.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace hangdog {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

v1::GpuInventory Gpus(int visible, int installed, const char* variable = nullptr) {
  v1::GpuInventory gpus;
  gpus.set_driver(v1::DRIVER_STATE_READY);
  gpus.set_installed(installed);
  if (variable != nullptr) gpus.set_cuda_visible_devices(variable);
  for (int i = 0; i < visible; ++i) {
    v1::Gpu& gpu = *gpus.add_visible();
    gpu.set_name("T4");
    gpu.set_total_bytes(uint64_t{16} << 30);
  }
  return gpus;
}

std::string Evidence(const v1::Incident& incident) {
  return absl::StrJoin(incident.evidence(), " ");
}
std::string Advice(const v1::Incident& incident) { return absl::StrJoin(incident.advice(), " "); }

TEST(Devices, EightRanksOnOneGpu) {
  const v1::Incident incident = RefuseLaunch(Gpus(1, 1), {.ranks = 8}).value();
  EXPECT_EQ(incident.kind(), "invalid_device");
  EXPECT_EQ(incident.severity(), "fatal");
  EXPECT_EQ(incident.summary(), "ranks 1-7 ask for GPUs 1-7, but only 1 GPU is visible");
  EXPECT_THAT(incident.culprit_ranks(), ElementsAre(1, 2, 3, 4, 5, 6, 7));
  EXPECT_EQ(Evidence(incident), "CUDA sees 1 x T4 (16.0 GB).");
  EXPECT_THAT(Advice(incident), HasSubstr("Start 1 rank instead of 8"));
}

TEST(Devices, SeveralGpusPerRank) {
  EXPECT_EQ(RefuseLaunch(Gpus(3, 3), {.ranks = 3, .gpus_per_rank = 2})->summary(),
            "ranks 1-2 ask for GPUs 3-4, but only 3 GPUs are visible");
  EXPECT_THAT(Advice(*RefuseLaunch(Gpus(1, 1), {.ranks = 1, .gpus_per_rank = 2})),
              HasSubstr("at most 1 GPU instead of 2"));
}

TEST(Devices, RefusesOnlyOnTheDriversWord) {
  EXPECT_FALSE(RefuseLaunch(Gpus(2, 2), {.ranks = 2}));
  EXPECT_FALSE(RefuseLaunch(Gpus(0, 0), {.ranks = 8, .gpus_per_rank = 0}));
  v1::GpuInventory gpus;
  EXPECT_FALSE(RefuseLaunch(gpus, {.ranks = 2}));
  gpus.set_driver(v1::DRIVER_STATE_TIMED_OUT);
  EXPECT_FALSE(RefuseLaunch(gpus, {.ranks = 2}));
  gpus.set_driver(v1::DRIVER_STATE_FAILED);
  EXPECT_EQ(RefuseLaunch(gpus, {.ranks = 2})->kind(), "gpu_error");
  gpus.set_driver(v1::DRIVER_STATE_ABSENT);
  EXPECT_THAT(RefuseLaunch(gpus, {.ranks = 2})->culprit_ranks(), ElementsAre(0, 1));
}

TEST(Devices, AWrongOrdinalIsNotBlamedOnTheNumberOfRanks) {
  const v1::Incident incident =
      InvalidDeviceIncident(Gpus(2, 4, "2,3"), {.ranks = 2}, {{.rank = 5, .ordinal = 3}});
  EXPECT_EQ(incident.summary(), "rank 5 asks for GPU 3, but only 2 GPUs are visible");
  EXPECT_THAT(incident.advice(0), HasSubstr("Use cuda:0 to cuda:1"));
  EXPECT_THAT(Advice(incident), Not(HasSubstr("instead of")));
}

TEST(Devices, NoCountIsMadeUpWhenTheDriverGaveNone) {
  EXPECT_EQ(InvalidDeviceIncident({}, {.ranks = 8}, {{.rank = 4, .ordinal = 4}}).summary(),
            "rank 4 asks for GPU 4, but CUDA does not have that many GPUs");
}

TEST(Devices, ExplainsTheTrapsOfTheVariable) {
  const struct {
    const char* value;
    int visible;
    const char* words;
  } cases[] = {
      {"0", 1, "CUDA_VISIBLE_DEVICES=0 hides 3 of the 4 GPUs"},
      {"0,1,", 2, "CUDA_VISIBLE_DEVICES=0,1, hides 2 of the 4 GPUs"},
      {" 1, 2", 2, "hides 2 of the 4 GPUs"},
      {"", 0, "is empty"},
      {"-1", 0, "=-1 hides every GPU"},
      {"all", 0, "does not know that word"},
      {"\"0,1\"", 0, "quotation marks"},
      {"0,7,1", 1, "names GPU 7, which does not exist, and CUDA ignores all that follows"},
      {"0,2,-1,1", 2, "names GPU -1"},
      {"01,1", 0, "names one GPU twice"},
      {"0,,1", 1, "an empty entry"},
      {"0 1", 1, "reads '0 1' as 0"},
      {"0-3", 1, "reads '0-3' as 0"},
      {"0,GPU-ab", 1, "mixes numbers with UUIDs"},
      {"GPU-ab, GPU-cd", 1, "a space before a UUID"},
      {"GPU-zz", 0, "names 'GPU-zz', which is no GPU here"},
      {"\x1b[2J\xff\n", 0, "CUDA_VISIBLE_DEVICES=?[2J?? names"},
  };
  for (const auto& [value, visible, words] : cases) {
    const v1::Incident incident = RefuseLaunch(Gpus(visible, 4, value), {.ranks = 4}).value();
    EXPECT_THAT(Evidence(incident), HasSubstr(words));
    EXPECT_THAT(Advice(incident), HasSubstr("Unset CUDA_VISIBLE_DEVICES to use all 4 GPUs"));
  }
}

TEST(Devices, AVariableThatHidesNothingIsNotMentioned) {
  const v1::Incident incident = RefuseLaunch(Gpus(2, 2, "1,0"), {.ranks = 4}).value();
  EXPECT_THAT(Evidence(incident) + Advice(incident), Not(HasSubstr("CUDA_VISIBLE_DEVICES")));
}

TEST(Devices, SaysWhatAContainerWasGiven) {
  v1::GpuInventory gpus = Gpus(0, 1, "3");
  gpus.set_in_container(true);
  gpus.set_nvidia_visible_devices("3");
  EXPECT_THAT(Evidence(*RefuseLaunch(gpus, {})),
              testing::AllOf(HasSubstr("numbers its own GPUs from 0"),
                             HasSubstr("given only NVIDIA_VISIBLE_DEVICES=3")));

  gpus.set_nvidia_visible_devices("all");
  EXPECT_THAT(Advice(*RefuseLaunch(gpus, {})), Not(HasSubstr("--gpus all")));
  gpus.set_driver(v1::DRIVER_STATE_ABSENT);
  EXPECT_THAT(Advice(*RefuseLaunch(gpus, {})), HasSubstr("NVIDIA_DRIVER_CAPABILITIES"));
  gpus.clear_installed();
  EXPECT_THAT(Advice(*RefuseLaunch(gpus, {})), HasSubstr("--gpus all"));
}

TEST(Devices, RanksOnOneGpuNeedEitherMoreGpusOrSetDevice) {
  const v1::Incident spare = SharedDeviceIncident(Gpus(2, 2), {.ranks = 2}, {1, 0}, 0);
  EXPECT_EQ(spare.summary(), "ranks 0-1 are on GPU 0, but NCCL needs a GPU for each rank");
  EXPECT_THAT(spare.culprit_ranks(), ElementsAre(1));
  EXPECT_THAT(Advice(spare), HasSubstr("set_device"));
  EXPECT_THAT(Advice(SharedDeviceIncident(Gpus(1, 1), {.ranks = 2}, {0, 1}, std::nullopt)),
              HasSubstr("Start 1 rank instead of 2"));
}

TEST(Devices, TheNoticeIsForMachinesThatHaveGpus) {
  EXPECT_EQ(TooFewGpusNotice(Gpus(1, 2, "0"), 4),
            "starting 4 ranks, but only 1 GPU is visible (CUDA_VISIBLE_DEVICES=0): if each rank "
            "takes a GPU of its own, ranks 1-3 will fail");
  EXPECT_FALSE(TooFewGpusNotice(Gpus(4, 4), 4));
  EXPECT_FALSE(TooFewGpusNotice(Gpus(0, 0), 4));
  EXPECT_FALSE(TooFewGpusNotice({}, 4));
}

}  // namespace
}  // namespace hangdog
