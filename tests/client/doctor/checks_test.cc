#include "client/doctor/checks.h"

#include "absl/strings/str_join.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace hangdog::doctor {
namespace {

using testing::HasSubstr;

constexpr uint64_t kMb = uint64_t{1} << 20;
constexpr uint64_t kGb = uint64_t{1} << 30;

// "ok", "skipped", or such as "fatal commit_limit".
std::string Verdict(const Check& check) {
  if (check.problem) return check.problem->severity() + " " + check.problem->kind();
  return check.skipped ? "skipped" : "ok";
}

std::string Advice(const Check& check) { return absl::StrJoin(check.problem->advice(), " "); }

v1::GpuInventory Inventory(int count) {
  v1::GpuInventory gpus;
  gpus.set_driver(count == 0 ? v1::DRIVER_STATE_ABSENT : v1::DRIVER_STATE_READY);
  gpus.set_cuda_version(12040);
  for (int i = 0; i < count; ++i) gpus.add_visible()->set_total_bytes(8 * kGb);
  return gpus;
}

TorchFacts Torch() {
  return {.state = TorchState::kReady,
          .version = "2.4.1",
          .cuda_version = "12.6",
          .backends = {"gloo", "nccl"},
          .import_bytes = 200 * kMb,
          .fork_bytes = 50 * kMb};
}

// A large machine that has one more pool.
v1::HostMemory Memory(v1::PoolKind kind, uint64_t used, uint64_t limit, uint64_t reachable = 0) {
  v1::HostMemory memory;
  memory.set_in_container(true);
  v1::MemoryPool& ram = *memory.add_pools();
  ram.set_kind(v1::POOL_KIND_RAM);
  ram.set_limit_bytes(64 * kGb);
  v1::MemoryPool& pool = *memory.add_pools();
  pool.set_kind(kind);
  pool.set_used_bytes(used);
  pool.set_limit_bytes(limit);
  if (reachable > 0) pool.set_reachable_limit_bytes(reachable);
  return memory;
}

TEST(Plan, WithNoFlagsTheMachineAsItIsPasses) {
  for (const int count : {0, 4}) {
    const Plan plan = MakePlan(std::nullopt, 0, std::nullopt, Inventory(count));
    EXPECT_EQ(plan.ranks, std::max(count, 1));
    EXPECT_EQ(Verdict(CheckGpus(plan, Inventory(count))), "ok");
  }
  EXPECT_EQ(MakePlan(std::nullopt, 0, 2, Inventory(5)).ranks, 2);
}

TEST(GpuCheck, EachRankNeedsOneUnlessToldOtherwise) {
  const v1::GpuInventory none = Inventory(0);
  const Check check = CheckGpus(MakePlan(2, 0, std::nullopt, none), none);
  EXPECT_EQ(Verdict(check), "fatal invalid_device");
  EXPECT_THAT(Advice(check), HasSubstr("--gpus-per-rank 0"));
  EXPECT_EQ(Verdict(CheckGpus(MakePlan(2, 0, 0, none), none)), "skipped");
}

TEST(GpuCheck, OnlyABusyGpuThatIsNeededIsAWarning) {
  v1::GpuInventory gpus = Inventory(2);
  gpus.mutable_visible(1)->set_used_bytes(7 * kGb);
  EXPECT_EQ(Verdict(CheckGpus({.ranks = 1}, gpus)), "ok");
  EXPECT_EQ(Verdict(CheckGpus({.ranks = 2}, gpus)), "warning gpu_out_of_memory");
}

TEST(TorchCheck, AGuessedPythonProvesNothing) {
  for (const TorchState state :
       {TorchState::kNoPython, TorchState::kBrokenPython, TorchState::kMissing}) {
    EXPECT_EQ(Verdict(CheckTorch({}, {.state = state}, {})), "warning launch_failed");
    EXPECT_EQ(Verdict(CheckTorch({}, {.state = state, .python_chosen = true}, {})),
              "fatal launch_failed");
  }
}

TEST(TorchCheck, TheBuildMustSuitTheLaunch) {
  TorchFacts torch = Torch();
  EXPECT_EQ(Verdict(CheckTorch({.ranks = 2}, torch, Inventory(2))), "ok");
  torch.cuda_version = "13.0";
  EXPECT_EQ(CheckTorch({}, torch, Inventory(1)).summary,
            "torch 2.4.1 needs CUDA 13, but the NVIDIA driver stops at CUDA 12.4");
  torch.cuda_version = "";
  EXPECT_EQ(Verdict(CheckTorch({}, torch, Inventory(1))), "fatal launch_failed");
  EXPECT_EQ(Verdict(CheckTorch({.guessed = true}, torch, Inventory(1))), "warning launch_failed");
  torch.backends.clear();
  EXPECT_EQ(Verdict(CheckTorch({.ranks = 1, .gpus_per_rank = 0}, torch, {})), "ok");
  EXPECT_EQ(Verdict(CheckTorch({.ranks = 2, .gpus_per_rank = 0}, torch, {})),
            "fatal launch_failed");
}

TEST(MemoryCheck, SaysHowManyWorkersFitTheTightestLimit) {
  const v1::HostMemory memory = Memory(v1::POOL_KIND_CGROUP, 48 * kMb, 2 * kGb);
  const auto check = [&](int workers) {
    return CheckMemory({.ranks = 2, .workers = workers}, Torch(), memory);
  };
  EXPECT_EQ(Verdict(check(2)), "ok");
  EXPECT_THAT(check(2).notes.at(1),
              HasSubstr("10 DataLoader workers per rank if they are forked (50 MB each), or 2 if"));
  EXPECT_EQ(Verdict(check(8)), "warning host_out_of_memory");
  EXPECT_THAT(check(8).summary, HasSubstr("3.7 GB if its workers are spawned"));
  EXPECT_EQ(Verdict(check(13)), "warning host_out_of_memory");
  EXPECT_EQ(Verdict(check(15)), "fatal host_out_of_memory");
  EXPECT_THAT(Advice(check(15)), HasSubstr("num_workers to 10 at most, instead of 15"));
  EXPECT_THAT(Advice(CheckMemory({.ranks = 16}, Torch(), memory)),
              HasSubstr("at most 7 ranks instead of 16"));
}

TEST(MemoryCheck, ACommitLimitIsSoftWhileThePageFileCanGrow) {
  TorchFacts torch = Torch();
  torch.import_bytes = 2 * kGb;
  torch.fork_bytes.reset();
  torch.spawns = true;
  const v1::HostMemory memory = Memory(v1::POOL_KIND_COMMIT, 6 * kGb, 20 * kGb, 40 * kGb);
  EXPECT_EQ(Verdict(CheckMemory({.workers = 3}, torch, memory)), "ok");
  EXPECT_EQ(Verdict(CheckMemory({.workers = 8}, torch, memory)), "warning commit_limit");
  const Check check = CheckMemory({.ranks = 2, .workers = 8}, torch, memory);
  EXPECT_EQ(Verdict(check), "fatal commit_limit");
  EXPECT_THAT(Advice(check), HasSubstr("page file"));
}

TEST(MemoryCheck, NothingUnmeasuredIsFatal) {
  const v1::HostMemory memory = Memory(v1::POOL_KIND_CGROUP, 0, kGb);
  EXPECT_EQ(Verdict(CheckMemory({.ranks = 99}, {}, memory)), "skipped");
  TorchFacts torch = Torch();
  torch.fork_bytes.reset();
  EXPECT_EQ(Verdict(CheckMemory({.workers = 8}, torch, memory)), "warning host_out_of_memory");
  EXPECT_EQ(Verdict(CheckMemory({}, {.state = TorchState::kOutOfMemory}, memory)),
            "fatal host_out_of_memory");
}

TEST(ShmCheck, DockersDefaultIsAWarningAndAFullOneIsFatal) {
  const Plan plan = {.ranks = 2, .workers = 4};
  const Check small = CheckShm(plan, Memory(v1::POOL_KIND_SHM, 0, 64 * kMb));
  EXPECT_EQ(Verdict(small), "warning shm_exhausted");
  EXPECT_THAT(Advice(small), HasSubstr("--ipc=host"));
  EXPECT_EQ(Verdict(CheckShm(plan, Memory(v1::POOL_KIND_SHM, kGb, kGb))), "fatal shm_exhausted");
  EXPECT_EQ(Verdict(CheckShm(plan, Memory(v1::POOL_KIND_SHM, 0, kGb))), "ok");
  EXPECT_EQ(Verdict(CheckShm(plan, {})), "skipped");
}

TEST(OpenFilesCheck, TheFixDependsOnTheHardLimit) {
  const Plan plan = {.ranks = 8, .workers = 16};
  EXPECT_EQ(Verdict(CheckOpenFiles(plan, {{1024, 1024}})), "ok");
  EXPECT_THAT(Advice(CheckOpenFiles(plan, {{256, 2000}})), HasSubstr("ulimit -n 2000"));
  EXPECT_THAT(Advice(CheckOpenFiles(plan, {{256, 256}})), HasSubstr("hard limit"));
  EXPECT_EQ(Verdict(CheckOpenFiles(plan, {{64, 64}})), "fatal launch_failed");
}

TEST(PortCheck, OnlyAPortThatTheLaunchWillUseIsFatal) {
  PortFacts port = {.port = 29500, .bind = absl::UnavailableError("in use"), .owner = "python"};
  EXPECT_EQ(Verdict(CheckPort({.ranks = 2}, port)), "warning rendezvous");
  port.setting = "29500";
  EXPECT_EQ(Verdict(CheckPort({.ranks = 2}, port)), "fatal rendezvous");
  EXPECT_EQ(Verdict(CheckPort({.ranks = 1}, port)), "warning rendezvous");
}

TEST(NameCheck, OnlyADefiniteNoForTheMasterIsFatal) {
  const NameFacts unknown = {.name = "box", .resolved = absl::NotFoundError("no such name")};
  const NameFacts slow = {.name = "box", .resolved = absl::DeadlineExceededError("no answer")};
  EXPECT_EQ(Verdict(CheckMasterAddress({.ranks = 2}, unknown)), "fatal rendezvous");
  EXPECT_EQ(Verdict(CheckMasterAddress({.ranks = 2}, slow)), "warning rendezvous");
  EXPECT_THAT(Advice(CheckHostName({.ranks = 2}, unknown)), HasSubstr("127.0.0.1 box"));
  EXPECT_EQ(Verdict(CheckHostName({.ranks = 1}, unknown)), "ok");
}

AdapterFacts WindowsAdapters() {
  return {.adapters = {{.name = "Loopback 1", .loopback = true, .addresses = {"::1", "127.0.0.1"}},
                       {.name = "vEthernet (External)", .addresses = {"192.0.2.1"}},
                       {.name = "vEthernet (WSL)", .addresses = {"192.0.2.2"}},
                       {.name = "Ethernet 2",
                        .description = "TAP-Windows Adapter V9",
                        .addresses = {"192.0.2.3"}}},
          .only_gloo = true};
}

NameFacts HostAt(const char* address, bool local = true) {
  return {
      .name = "box", .resolved = platform::ResolvedName{address, local}, .hosts_file = "C:\\hosts"};
}

TEST(AdapterCheck, WarnsWhenTheHostNameLeadsToDockerOrAVpn) {
  for (const char* address : {"192.0.2.1", "127.0.1.1"}) {
    EXPECT_EQ(Verdict(CheckAdapter({.ranks = 2}, HostAt(address), WindowsAdapters())), "ok");
  }
  for (const char* address : {"192.0.2.2", "192.0.2.3"}) {
    const Check check = CheckAdapter({.ranks = 2}, HostAt(address), WindowsAdapters());
    ASSERT_EQ(Verdict(check), "warning rendezvous");
    EXPECT_THAT(Advice(check), HasSubstr("alone) or \"vEthernet (External)\"."));
    EXPECT_EQ(Verdict(CheckAdapter({.ranks = 1}, HostAt(address), WindowsAdapters())), "skipped");
  }
}

TEST(AdapterCheck, PointsAtTheHostsFileForAnAddressOfTheOldNetwork) {
  const Check check = CheckAdapter({.ranks = 2}, HostAt("192.0.2.9", false), WindowsAdapters());
  ASSERT_EQ(Verdict(check), "warning rendezvous");
  EXPECT_THAT(Advice(check), HasSubstr("C:\\hosts"));
}

TEST(AdapterCheck, AChosenAdapterMustExist) {
  AdapterFacts facts = WindowsAdapters();
  facts.chosen = "Loopback 1,Ethernet 2";
  EXPECT_EQ(Verdict(CheckAdapter({.ranks = 2}, HostAt("192.0.2.2"), facts)), "ok");
  facts.chosen = "eth0";
  EXPECT_EQ(Verdict(CheckAdapter({.ranks = 2}, HostAt("192.0.2.1"), facts)), "fatal rendezvous");
  facts.only_gloo = false;
  EXPECT_EQ(Verdict(CheckAdapter({.ranks = 2}, HostAt("192.0.2.1"), facts)), "warning rendezvous");
}

TEST(PageFileCheck, WarnsIfItIsOffOrTinyAndCannotGrow) {
  const auto check = [](uint64_t size, uint64_t largest) {
    v1::HostMemory memory =
        Memory(v1::POOL_KIND_COMMIT, kGb, (32 * kGb) + size, (32 * kGb) + largest);
    memory.mutable_pools(1)->set_swap_bytes(size);
    return CheckPageFile(memory);
  };
  EXPECT_EQ(check(0, 0).summary, "the page file is turned off");
  EXPECT_EQ(Verdict(check(kGb, kGb)), "warning commit_limit");
  EXPECT_EQ(Verdict(check(kGb, 96 * kGb)), "ok");
  EXPECT_EQ(check(kGb, 96 * kGb).summary, "the page file has 1.0 GB, and can grow to 96.0 GB");
  EXPECT_EQ(Verdict(check(16 * kGb, 16 * kGb)), "ok");
  EXPECT_EQ(Verdict(CheckPageFile({})), "skipped");
}

TEST(TorchCheck, KnowsTheFaultsOfWindowsBuilds) {
  const Plan plan = {.ranks = 2, .gpus_per_rank = 0};
  TorchFacts torch = {
      .state = TorchState::kReady, .backends = {"gloo"}, .windows = true, .lacks_libuv = true};
  EXPECT_THAT(CheckTorch(plan, torch, {}).notes,
              testing::IsSupersetOf({HasSubstr("no NCCL"), HasSubstr("torchrun needs libuv")}));
  torch.wants_libuv = true;
  EXPECT_THAT(Advice(CheckTorch(plan, torch, {})), HasSubstr("set USE_LIBUV=0"));
  torch.gloo_broken = true;
  EXPECT_EQ(Verdict(CheckTorch(plan, torch, {})), "fatal launch_failed");
  EXPECT_EQ(Verdict(CheckTorch({.gpus_per_rank = 0}, torch, {})), "ok");
}

TEST(Incidents, FatalSettingsComeFirstAndWarningsLast) {
  const Plan plan = {.ranks = 64, .workers = 4};
  const v1::IncidentList list = ListIncidents({
      CheckShm(plan, Memory(v1::POOL_KIND_SHM, 0, kMb)),
      CheckMemory(plan, Torch(), Memory(v1::POOL_KIND_CGROUP, 0, kGb)),
      CheckOpenFiles(plan, std::nullopt),
      CheckPort(plan, {.setting = "http"}),
  });
  ASSERT_EQ(list.incidents_size(), 3);
  EXPECT_EQ(list.incidents(0).kind(), "rendezvous");
  EXPECT_EQ(list.incidents(1).kind(), "host_out_of_memory");
  EXPECT_EQ(list.incidents(2).kind(), "shm_exhausted");
}

}  // namespace
}  // namespace hangdog::doctor
