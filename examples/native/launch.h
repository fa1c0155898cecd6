// What the examples share: their flags, a launcher that forks the ranks, and the planted faults.
#ifndef HANGDOG_EXAMPLES_NATIVE_LAUNCH_H_
#define HANGDOG_EXAMPLES_NATIVE_LAUNCH_H_

#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <set>
#include <string>
#include <thread>

namespace example {

constexpr int kSteps = 5;
constexpr int kFaultyRank = 1;
constexpr int kFaultyStep = 3;

struct Job {
  int rank = 0;
  int size = 3;
  // Empty except on the faulty rank.
  std::string fault;
  // An empty folder that all ranks see.
  std::string folder;
  // hangdog://HOST:PORT/JOB, or empty to meet in the folder.
  std::string url;

  // What tells this job from others.
  std::string name() const { return url.empty() ? "file://" + folder : url; }
};

inline void BeforeConnecting(const Job& job) {
  if (job.fault == "absent") std::this_thread::sleep_for(std::chrono::hours(1));
}

// Returns whether to make this step's all_reduce.
inline bool BeforeAllReduce(const Job& job, int step) {
  if (step != kFaultyStep) return true;
  if (job.fault == "stuck") std::this_thread::sleep_for(std::chrono::minutes(30));
  if (job.fault == "kill") std::raise(SIGKILL);
  if (job.fault == "exit") std::exit(0);
  return job.fault != "skip";
}

inline bool ParseFlags(int argc, char** argv, Job& job) {
  const std::set<std::string> faults = {"absent", "exit", "kill", "skip", "stuck"};
  for (int i = 1; i < argc; ++i) {
    const std::string flag = argv[i];
    const std::string value = flag.substr(flag.find('=') + 1);
    if (flag == "--fault=" + value && faults.count(value) > 0) {
      job.fault = value;
    } else if (flag == "--meet=" + value && !value.empty()) {
      job.url = value;
    } else if (flag == "--ranks=" + value && value.size() == 1 && value >= "2" && value <= "8") {
      job.size = std::stoi(value);
    } else {
      return false;
    }
  }
  return true;
}

// Runs `train` in one process for each rank. Returns the exit status.
inline int Launch(int argc, char** argv, void (*train)(const Job&)) {
  Job job;
  if (!ParseFlags(argc, argv, job)) {
    std::fprintf(stderr,
                 "usage: %s [--ranks=2..8] [--meet=hangdog://HOST:PORT/JOB]"
                 " [--fault=skip|stuck|kill|exit|absent]\n",
                 argv[0]);
    return 2;
  }
  job.folder = std::filesystem::temp_directory_path() / "all_reduce-XXXXXX";
  if (mkdtemp(job.folder.data()) == nullptr) {
    std::perror(job.folder.c_str());
    return 1;
  }
  bool failed = false;
  for (; job.rank < job.size && !failed; ++job.rank) {
    const pid_t child = fork();
    failed = child < 0;
    if (failed) std::perror("fork");
    if (child != 0) continue;
    if (job.rank != kFaultyRank) job.fault.clear();
    train(job);
    return 0;
  }
  for (int status = 0; wait(&status) > 0;) failed = failed || status != 0;
  std::filesystem::remove_all(job.folder);
  return failed ? 1 : 0;
}

}  // namespace example

#endif  // HANGDOG_EXAMPLES_NATIVE_LAUNCH_H_
