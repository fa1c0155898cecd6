// simulated_rendezvous HOST:PORT JOB RANKS ROUNDS
//
// Plays the relays of a job's hosts. Once all are connected, every rank joins at once. For each
// round it prints the seconds from the first call to the last answer, and it checks every rank.
#include <chrono>
#include <cstdlib>
#include <deque>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "hangdog/v1/rendezvous.grpc.pb.h"
#include "tests/big_job/shapes.h"
#include "tests/big_job/streams.h"

namespace hangdog::sim {
namespace {

class Rounds {
 public:
  Rounds(const std::string& address, std::string job, int ranks)
      : job_(std::move(job)), ranks_(ranks) {
    for (int first = 0; first < ranks; first += kRanksPerHost) {
      Host& host = hosts_.emplace_back();
      host.first_rank = first;
      ++writing_;
      host.stream = v1::RendezvousService::Stub(OwnConnection(address, host.context))
                        .AsyncCallMany(&host.context, loop_.queue(), EventLoop::Then([this, &host] {
                          --writing_;
                          Listen(host);
                        }));
    }
    loop_.RunUntil([&] { return writing_ == 0; });
    // An answer shows that the coordinator has the connection too.
    CallAll([](int /*rank*/, v1::CallRequest& call) { call.mutable_count(); });
  }

  double Meet() {
    const auto start = std::chrono::steady_clock::now();
    CallAll([&](int rank, v1::CallRequest& call) {
      v1::Arrival& arrival = *call.mutable_join();
      arrival.set_kind(v1::MEMBER_KIND_RANKS);
      arrival.set_member(call.client());
      arrival.set_host(absl::StrCat("node-", rank / kRanksPerHost));
      arrival.set_pid(4000 + (rank % kRanksPerHost));
      arrival.set_rank(rank);
      arrival.set_min_size(ranks_);
      arrival.set_max_size(ranks_);
    });
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

 private:
  struct Host {
    int first_rank = 0;
    grpc::ClientContext context;
    std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::CallManyRequest, v1::CallManyResponse>>
        stream;
    v1::CallManyResponse response;
  };

  // As long as a real one.
  static std::string ClientOf(int rank) {
    return absl::StrCat(absl::Hex(uint64_t{0x9E3779B97F4A7C15} * rank, absl::kZeroPad16),
                        absl::Hex(rank, absl::kZeroPad16));
  }

  void CallAll(const std::function<void(int, v1::CallRequest&)>& fill) {
    ++sequence_;
    unanswered_ = ranks_;
    for (Host& host : hosts_) {
      v1::CallManyRequest message;
      for (int rank = host.first_rank; rank < std::min(ranks_, host.first_rank + kRanksPerHost);
           ++rank) {
        v1::CallRequest& call = *message.add_calls();
        call.set_job(job_);
        call.set_client(ClientOf(rank));
        call.set_sequence(sequence_);
        call.set_timeout_seconds(60);
        fill(rank, call);
      }
      ++writing_;
      host.stream->Write(message, EventLoop::Then([this] { --writing_; }));
    }
    loop_.RunUntil([&] { return writing_ == 0 && unanswered_ == 0; });
  }

  void Listen(Host& host) {
    host.stream->Read(&host.response, EventLoop::Then([this, &host] {
      for (const v1::CallResponse& answer : host.response.answers()) Check(answer);
      Listen(host);
    }));
  }

  void Check(const v1::CallResponse& answer) {
    if (answer.fault() != v1::FAULT_UNSPECIFIED) throw std::runtime_error(answer.message());
    const bool as_expected = answer.assignment().size() == ranks_ &&
                             answer.client() == ClientOf(answer.assignment().rank());
    if (sequence_ > 1 && !as_expected)
      throw std::runtime_error("a process has been given the wrong rank");
    --unanswered_;
  }

  const std::string job_;
  const int ranks_;
  EventLoop loop_;
  std::deque<Host> hosts_;
  int64_t sequence_ = 0;
  int writing_ = 0;
  int unanswered_ = 0;
};

}  // namespace
}  // namespace hangdog::sim

// It exits with the streams open, as hosts that are switched off would leave them.
int main(int argc, char** argv) {
  try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    static auto* const kRounds =
        new hangdog::sim::Rounds(words.at(0), words.at(1), std::stoi(words.at(2)));
    for (int left = std::stoi(words.at(3)); left > 0; --left) {
      std::cout << kRounds->Meet() << "\n" << std::flush;
    }
    std::_Exit(0);
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\nusage: simulated_rendezvous HOST:PORT JOB RANKS ROUNDS\n";
    std::_Exit(2);
  }
}
