#include "tests/server/view/big_job.h"

#include <set>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "proto/words.h"
#include "server/diagnosis/stack_evidence.h"
#include "server/diagnosis/wording.h"
#include "server/view/illustration.h"
#include "server/view/job_view.h"

namespace hangdog::sim {
namespace {

constexpr int kRanksPerHost = 8;
constexpr int kLastCall = 212;
constexpr double kHungSeconds = 14;
constexpr uint64_t kGigabyte = uint64_t{1} << 30;
// Diagnosis takes time and memory by the square of the ranks.
constexpr int kMostRanksToDiagnose = 2048;

v1::Frame At(int line, const char* function, const char* file = "/home/ada/bert/train.py") {
  v1::Frame frame;
  frame.set_file(file);
  frame.set_line(line);
  frame.set_function(function);
  frame.set_user_code(frame.file().starts_with("/home"));
  return frame;
}

v1::Call Reduction(int number, v1::CallState state) {
  v1::Call call;
  call.set_number(number);
  call.set_operation(v1::OPERATION_ALL_REDUCE);
  call.set_dtype("float32");
  call.set_elements(number % 2 == 0 ? 4160 : 1);
  *call.mutable_site() = number % 2 == 0 ? At(61, "train_step") : At(66, "train_step");
  call.set_state(state);
  call.set_thread(1);
  return call;
}

void AddWait(const v1::Call& call, v1::Process& process) {
  v1::Wait& wait = *process.mutable_memberships(0)->add_waits();
  wait.set_kind(v1::WAIT_KIND_CALL);
  wait.set_id(1);
  wait.set_thread(1);
  wait.set_seconds(kHungSeconds);
  wait.set_group("0");
  *wait.mutable_call() = call;
  *wait.mutable_site() = *process.mutable_last_seen() = call.site();
}

void AddArrivals(double lateness, v1::Arrivals& arrivals) {
  constexpr int kSteps = 40;
  for (int step = kSteps; step > 0; --step) {
    arrivals.add_numbers(kLastCall - (2 * step));
    arrivals.add_seconds_ago(static_cast<float>((0.2 * step) - lateness));
    arrivals.add_lasted_seconds(static_cast<float>(0.045 - lateness));
    arrivals.add_waited_seconds(static_cast<float>(0.045 - lateness));
  }
  arrivals.set_calls(kSteps);
  arrivals.set_window_seconds(0.2 * kSteps);
}

void AddPool(v1::PoolKind kind, uint64_t used, uint64_t limit, v1::WatchRequest& report) {
  v1::MemoryPool& pool = *report.mutable_memory()->add_pools();
  pool.set_kind(kind);
  pool.set_used_bytes(used * kGigabyte);
  pool.set_limit_bytes(limit * kGigabyte);
  if (kind != v1::POOL_KIND_GPU) return;
  pool.set_device_name("NVIDIA H100");
  pool.set_id(absl::StrFormat("GPU-%08x", report.memory().pools_size()));
}

}  // namespace

BigJob::BigJob(std::string shape, int ranks)
    : shape_(std::move(shape)), ranks_(ranks), trainings_(1) {
  const std::set<std::string> shapes = {"healthy", "mismatch", "deadlock", "stuck", "lost"};
  if (ranks < 2 || !shapes.contains(shape_)) throw std::invalid_argument("no such shape or size");
  reports_.resize((ranks + kRanksPerHost - 1) / kRanksPerHost);
  job::Training& training = trainings_[0];
  training.id = "1";
  training.world_size = ranks;
  for (int rank = 0; rank < ranks; ++rank) {
    const int host = rank / kRanksPerHost;
    v1::WatchRequest& report = reports_[host];
    if (report.host().empty()) {
      report.set_host(absl::StrFormat("node-%03d", host));
      report.set_agent(report.host());
      AddPool(v1::POOL_KIND_RAM, 180 + (host * 37 % 90), 512, report);
      AddPool(v1::POOL_KIND_SHM, 3, 64, report);
    }
    AddPool(v1::POOL_KIND_GPU, 55 + (rank * 7 % 12), 80, report);
    v1::Process& process = *report.add_processes();
    Describe(rank, process);
    job::Member& member = training.members.emplace_back(
        job::Member{&report, &process, &process.memberships(0), rank});
    member.heard = !IsLost(rank);
    member.silent_seconds = member.heard ? 0 : kHungSeconds;
  }
}

bool BigJob::IsLost(int rank) const {
  return shape_ == "lost" && rank / kRanksPerHost == (ranks_ - 1) / kRanksPerHost;
}

v1::Process& BigJob::process(int rank) {
  return *reports_[rank / kRanksPerHost].mutable_processes(rank % kRanksPerHost);
}

void BigJob::Describe(int rank, v1::Process& process) const {
  const bool healthy = shape_ == "healthy";
  process.set_id(rank + 1);
  process.set_pid(4000 + (rank % kRanksPerHost));
  process.set_age_seconds(600);
  process.set_cpu_cores(healthy ? 0.9 + (0.01 * (rank % 9)) : 0.01);
  process.set_private_bytes((20 + (rank % 3)) * kGigabyte);
  *process.mutable_last_seen() = At(58, "train_step");
  process.mutable_activity()->set_idle_seconds(healthy ? 0 : kHungSeconds);
  process.mutable_activity()->set_network_idle_seconds(healthy ? 0 : kHungSeconds);
  process.mutable_gpu_use()->set_ordinal(rank % kRanksPerHost);
  for (int gpu = 0; gpu < kRanksPerHost; ++gpu) {
    process.mutable_gpu_use()->mutable_gpus()->add_visible()->set_name("NVIDIA H100");
  }
  v1::Membership& membership = *process.add_memberships();
  membership.set_number(1);
  membership.set_rank(rank);
  membership.set_world_size(ranks_);
  membership.set_store("tcp://node-000:29500");
  membership.set_phase(v1::PHASE_JOINED);
  membership.set_began_seconds_ago(590);
  v1::Group& group = *membership.add_groups();
  group.set_name("0");
  group.set_backend("gloo");
  group.add_threads(1);
  group.set_issued(kLastCall - 1);
  for (int number = kLastCall - 15; number < kLastCall; ++number) {
    *group.add_calls() = Reduction(number, v1::CALL_STATE_DONE);
  }

  v1::Call call = Reduction(kLastCall, v1::CALL_STATE_PENDING);
  if (healthy) AddArrivals(rank == odd_rank() ? 0.04 : 0, *group.mutable_arrivals());
  if (healthy || IsLost(rank)) return;
  if (shape_ == "stuck" && rank == odd_rank()) {
    *process.mutable_last_seen() = At(34, "load_batch");
    return;
  }
  if (shape_ == "deadlock" && rank == 0) {
    call.set_operation(v1::OPERATION_RECV);
    call.set_number(1);
    call.set_peer(1);
    *call.mutable_site() = At(73, "exchange_stats");
    v1::Channel& channel = *group.add_channels();
    channel.set_peer(1);
    channel.set_recvs(1);
  } else {
    if (shape_ == "mismatch" && rank == 0) {
      call.set_operation(v1::OPERATION_BARRIER);
      *call.mutable_site() = At(88, "save_checkpoint");
    }
    group.set_issued(kLastCall);
    *group.add_calls() = call;
  }
  AddWait(call, process);
}

v1::StackReply BigJob::Stacks(const v1::WatchRequest& host, const v1::StackRequest& request) const {
  v1::StackReply reply;
  reply.set_request_id(request.id());
  reply.add_environment("OMP_NUM_THREADS=1");
  for (const v1::Process& process : host.processes()) {
    const v1::Frame& place = process.last_seen();
    v1::ProcessStacks& stacks = (*reply.mutable_processes())[process.id()];
    stacks.set_pid(process.pid());
    stacks.set_source(stack_source::kAttached);
    v1::ThreadStack& thread = *stacks.add_threads();
    thread.set_name("MainThread");
    thread.set_main(true);
    thread.set_id(1);
    for (const v1::Wait& wait : process.memberships(0).waits()) {
      *thread.add_frames() = At(2700, diagnosis::WaitText(wait).c_str(),
                                "/venv/site-packages/torch/distributed/distributed_c10d.py");
    }
    *thread.add_frames() = place;
    *thread.add_frames() = At(120, "main");

    v1::SourceExcerpt& excerpt = *reply.add_sources();
    excerpt.set_file(place.file());
    excerpt.set_first_line(place.line() - 1);
    excerpt.add_lines(absl::StrCat("def ", place.function(), "(state):"));
    excerpt.add_lines(absl::StrCat("    state.advance()  # of ", ranks_, " simulated ranks"));
    excerpt.add_lines("    return state");
  }
  return reply;
}

v1::Incident BigJob::Incident() const {
  if (shape_ == "healthy") return {};
  const job::Training& training = trainings_[0];
  std::optional<diagnosis::Finding> finding;
  if (ranks_ <= kMostRanksToDiagnose && shape_ != "lost")
    finding = diagnosis::Diagnose(training, {}).trouble;
  if (!finding) {
    std::vector<int> culprits;
    for (int rank = 0; rank < ranks_; ++rank) {
      if (IsLost(rank) || (shape_ != "lost" && rank == (shape_ == "stuck" ? odd_rank() : 0))) {
        culprits.push_back(rank);
      }
    }
    const bool proven = shape_ == "mismatch" || shape_ == "deadlock";
    finding = diagnosis::NewFinding(
        proven ? shape_ : (shape_ == "lost" ? kind::kHostLost : kind::kRankStuck),
        proven ? severity::kFatal : severity::kWarning,
        absl::StrCat("a simulated job is held up by ", RanksText(culprits)), culprits);
  }
  diagnosis::Stacks stacks;
  view::Illustrator illustrator;
  for (const v1::WatchRequest& host : reports_) {
    const v1::StackReply reply = Stacks(host, {});
    illustrator.Add(host.host(), reply);
    for (const auto& [id, threads] : reply.processes()) stacks[{host.host(), id}] = threads;
  }
  v1::Incident incident = diagnosis::CompleteIncident(training, *finding, stacks);
  illustrator.Illustrate(training, incident);
  return incident;
}

v1::JobView BigJob::View() const {
  const v1::Incident incident = Incident();
  view::JobFacts facts{.name = "bert", .trainings = &trainings_, .watched = true};
  if (shape_ != "healthy") facts.incidents[1] = &incident;
  return view::ViewOf(facts);
}

}  // namespace hangdog::sim
