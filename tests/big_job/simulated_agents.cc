// simulated_agents HOST:PORT JOB SHAPE RANKS SECONDS [--subgroups]
//
// Plays a BigJob's agents to a coordinator. It prints "steady" once all are under way, and SECONDS
// later "hung", when the job takes on SHAPE. Once each host has a verdict, it prints a line of
// JSON.
#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <deque>
#include <iostream>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "grpcpp/alarm.h"
#include "hangdog/v1/coordinator.grpc.pb.h"
#include "server/render/text.h"
#include "tests/big_job/agent.h"
#include "tests/big_job/big_job.h"
#include "tests/big_job/streams.h"

namespace hangdog::sim {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();
constexpr int kAnswersUntilSteady = 3;

class Play {
 public:
  Play(const std::string& address, const std::string& name, const std::string& shape, int ranks,
       bool subgroups)
      : ranks_(ranks), healthy_("healthy", ranks), hung_(shape, ranks) {
    if (subgroups) {
      healthy_.AddSubgroups();
      hung_.AddSubgroups();
    }
    for (size_t i = 0; i < hung_.reports().size(); ++i) {
      healthy_.reports()[i].set_job(name);
      hung_.reports()[i].set_job(name);
      Host& host = hosts_.emplace_back(SimulatedAgent(healthy_.reports()[i], hung_.reports()[i]));
      host.falls_silent = hung_.IsSilent(hung_.reports()[i]);
      if (!host.falls_silent) ++untold_;
      host.stream = v1::CoordinatorService::Stub(OwnConnection(address, host.context))
                        .AsyncWatchHost(&host.context, loop_.queue(),
                                        EventLoop::Then([this, &host] { Report(host); }));
    }
  }

  void Run(double healthy_seconds) {
    loop_.RunUntil([&] { return steady_ == hosts_.size(); });
    std::cout << "steady\n" << std::flush;
    hangs_at_ = Now() + healthy_seconds;
    longest_hold_ = 0;
    loop_.RunUntil([&] { return Now() >= hangs_at_; });
    std::cout << "hung\n" << std::flush;
    loop_.RunUntil([&] { return untold_ == 0; });
    std::cout << absl::StrCat(R"({"seconds": )", Now() - hangs_at_, R"(, "wrong": )", wrong_,
                              R"(, "lines": )", lines_, R"(, "longest_hold": )", longest_hold_,
                              "}\n")
              << std::flush;
  }

 private:
  struct Host {
    explicit Host(SimulatedAgent its_agent) : agent(std::move(its_agent)) {}

    SimulatedAgent agent;
    bool falls_silent = false;
    grpc::ClientContext context;
    std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::WatchRequest, v1::WatchResponse>> stream;
    grpc::Alarm alarm;
    v1::WatchResponse response;
    double reported = 0;
    int answers = 0;
    bool told = false;
  };

  double Now() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

  void Report(Host& host) {
    host.reported = Now();
    if (host.falls_silent && host.reported >= hangs_at_) return;
    host.stream->Write(host.agent.Report(host.reported, hangs_at_), EventLoop::Then([this, &host] {
                         host.stream->Read(&host.response,
                                           EventLoop::Then([this, &host] { Hear(host); }));
                       }));
  }

  void Hear(Host& host) {
    longest_hold_ = std::max(longest_hold_, Now() - host.reported);
    if (++host.answers == kAnswersUntilSteady) ++steady_;
    for (const v1::IncidentUpdate& update : host.response.incidents()) {
      Judge(update.incident());
      if (!std::exchange(host.told, true)) --untold_;
    }
    const double next = host.agent.Obey(host.response, Now(), hangs_at_);
    const auto pause = std::chrono::milliseconds(static_cast<int>(1000 * (next - Now())));
    host.alarm.Set(loop_.queue(), std::chrono::system_clock::now() + pause,
                   EventLoop::Then([this, &host] { Report(host); }));
  }

  void Judge(const v1::Incident& incident) {
    if (lines_ == 0) {
      culprits_ = hung_.shape().Culprits(ranks_);
      const std::string verdict = render::VerdictText(incident, "incident-001.txt");
      lines_ = std::ranges::count(verdict, '\n');
      std::cerr << verdict;
    }
    const bool right = Now() >= hangs_at_ && incident.kind() == hung_.shape().kind &&
                       std::ranges::equal(incident.culprit_ranks(), culprits_) &&
                       !incident.processes().empty();
    if (!right) ++wrong_;
  }

  const int ranks_;
  BigJob healthy_;
  BigJob hung_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  EventLoop loop_;
  std::deque<Host> hosts_;
  double hangs_at_ = kNever;
  double longest_hold_ = 0;
  std::vector<int> culprits_;
  size_t steady_ = 0;
  int untold_ = 0;
  int wrong_ = 0;
  int64_t lines_ = 0;
};

}  // namespace
}  // namespace hangdog::sim

// It exits with the streams open, as hosts that are switched off would leave them.
int main(int argc, char** argv) {
  try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    static auto* const kPlay =
        new hangdog::sim::Play(words.at(0), words.at(1), words.at(2), std::stoi(words.at(3)),
                               words.back() == "--subgroups");
    kPlay->Run(std::stod(words.at(4)));
    std::_Exit(0);
  } catch (const std::exception& error) {
    std::cerr << error.what()
              << "\nusage: simulated_agents HOST:PORT JOB SHAPE RANKS SECONDS [--subgroups]\n";
    std::_Exit(2);
  }
}
