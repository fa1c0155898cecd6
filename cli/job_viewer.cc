#include "cli/job_viewer.h"

#include <future>
#include <iostream>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "cli/remote_source.h"
#include "cli/signpost.h"
#include "client/platform/subprocess.h"
#include "client/platform/system.h"
#include "server/render/json.h"
#include "server/render/layout.h"
#include "server/status/states.h"
#include "server/status/status_text.h"

namespace hangdog::cli {
namespace {

constexpr int kNothingShown = 1;
constexpr size_t kMostJobs = 50;
constexpr absl::Duration kWatchPeriod = absl::Seconds(1);

struct Search {
  std::vector<Directions> jobs;
  // Why some or all cannot be shown.
  std::vector<std::string> troubles;
  // Trying again will not help.
  bool refused = false;

  void Note(const std::string& lead, const absl::Status& error) {
    troubles.push_back(absl::StrCat(lead, error.message()));
    refused = !absl::IsUnavailable(error) && !absl::IsNotFound(error) && lead.empty();
  }
};

Search SearchThisMachine(const ViewOptions& options) {
  Search search;
  // Two runs of one job on a coordinator would show the same.
  std::set<std::pair<std::string, std::string>> seen;
  for (Directions& run : ReadSignposts()) {
    const bool is_meant = (options.job.empty() || run.job == options.job) &&
                          (options.run_pid == 0 || run.run_pid == options.run_pid);
    if (is_meant && seen.emplace(run.endpoint.address, run.job).second) {
      search.jobs.push_back(std::move(run));
    }
  }
  if (!search.jobs.empty()) return search;
  search.troubles.push_back(absl::StrCat(
      "found no running job of yours", options.job.empty() ? "" : " named '" + options.job + "'",
      options.run_pid == 0 ? "" : absl::StrCat(" with pid ", options.run_pid),
      " on this machine; start one with hangdog run, or give --coordinator HOST:PORT"));
  return search;
}

Search SearchCoordinator(const ViewOptions& options) {
  if (!options.job.empty()) return {.jobs = {{.job = options.job, .endpoint = options.endpoint}}};
  Search search;
  const absl::StatusOr<v1::ListJobsResponse> list = RemoteSource(options.endpoint).ListJobs();
  if (!list.ok()) {
    search.Note("", list.status());
    return search;
  }
  for (const v1::JobSummary& job : list->jobs()) {
    if (job.state() == status::job_state::kEnded) continue;
    search.jobs.push_back({.job = job.name(), .endpoint = options.endpoint});
  }
  if (search.jobs.size() > kMostJobs) {
    search.troubles.push_back(absl::StrCat(search.jobs.size() - kMostJobs,
                                           " more jobs are running; name one with --job"));
    search.jobs.resize(kMostJobs);
  } else if (search.jobs.empty()) {
    search.troubles.push_back(absl::StrCat(
        "the coordinator has no running job",
        list->jobs().empty() ? ""
                             : "; for the last that ended, give --job " + list->jobs(0).name()));
  }
  return search;
}

Search FindJobs(const ViewOptions& options) {
  rpc::SilenceGrpc();
  return options.endpoint.address.empty() ? SearchThisMachine(options) : SearchCoordinator(options);
}

absl::StatusOr<v1::JobView> Fetch(const Directions& directions) {
  absl::StatusOr<v1::JobView> job = RemoteSource(directions.endpoint).GetJob(directions.job);
  if (job.ok()) job->set_run_pid(directions.run_pid);
  return job;
}

// All at once, since a run that was stopped by Ctrl-Z takes the whole timeout.
v1::JobViewList FetchAll(Search& search) {
  std::vector<std::future<absl::StatusOr<v1::JobView>>> answers;
  answers.reserve(search.jobs.size());
  for (const Directions& job : search.jobs)
    answers.push_back(std::async(std::launch::async, Fetch, job));
  v1::JobViewList list;
  for (size_t i = 0; i < answers.size(); ++i) {
    absl::StatusOr<v1::JobView> job = answers[i].get();
    const Directions& directions = search.jobs[i];
    if (job.ok()) {
      *list.add_jobs() = *std::move(job);
    } else if (directions.run_pid == 0) {
      search.Note("", job.status());
    } else {
      search.Note(absl::StrCat("run ", directions.run_pid, " may be stopped or ending: "),
                  job.status());
    }
  }
  return list;
}

std::string TroubleText(const Search& search) {
  std::string text;
  for (const std::string& trouble : search.troubles) {
    absl::StrAppend(&text, "hangdog: ", render::Harmless(trouble), "\n");
  }
  return text;
}

std::string ListText(const v1::JobViewList& list, const ViewOptions& options, bool colour) {
  if (options.json) return render::ToCompactJson(list) + "\n";
  std::vector<std::string> texts;
  for (const v1::JobView& job : list.jobs()) texts.push_back(status::StatusText(job, colour));
  return absl::StrJoin(texts, "\n");
}

// Over the last one, line by line, which does not flicker.
std::string Redrawn(const std::string& text) {
  return absl::StrCat("\x1b[H", absl::StrReplaceAll(text, {{"\n", "\x1b[K\n"}}), "\x1b[J");
}

}  // namespace

int ShowStatus(const ViewOptions& options) {
  const bool terminal = !options.json && platform::PrepareStdoutForEscapes();
  const bool colour = terminal && !platform::GetVariable("NO_COLOR");
  std::string told;
  for (bool first = true; std::cout; first = false) {
    Search search = FindJobs(options);
    const v1::JobViewList list = FetchAll(search);
    const std::string text = ListText(list, options, colour);
    const std::string troubles = TroubleText(search);
    if (options.watch && terminal && !search.refused) {
      std::cout << (first ? "\x1b[2J" : "") << Redrawn(text + troubles) << std::flush;
    } else {
      std::cout << (first || options.json || text.empty() ? "" : "\n") << text << std::flush;
      if (std::exchange(told, troubles) != troubles) std::cerr << troubles;
    }
    if (!options.watch || search.refused) return list.jobs().empty() ? kNothingShown : 0;
    absl::SleepFor(kWatchPeriod);
  }
  return 0;
}

int ShowStacks(const ViewOptions& options) {
  Search search = FindJobs(options);
  if (search.jobs.size() > 1) {
    std::vector<std::string> choices;
    choices.reserve(search.jobs.size());
    for (const Directions& job : search.jobs) {
      choices.push_back(job.run_pid == 0 ? "--job " + job.job
                                         : absl::StrCat("--pid ", job.run_pid));
    }
    search.troubles = {absl::StrCat(search.jobs.size(), " jobs are running; choose one with ",
                                    absl::StrJoin(choices, " or "))};
  } else if (const v1::JobViewList list = FetchAll(search); !list.jobs().empty()) {
    const auto stacks = RemoteSource(search.jobs[0].endpoint).TakeStacks(search.jobs[0].job);
    if (stacks.ok()) {
      std::cout << (options.json ? render::ToCompactJson(*stacks) + "\n"
                                 : status::StacksText(list.jobs(0), *stacks));
      return stacks->processes().empty() ? kNothingShown : 0;
    }
    search.Note("", stacks.status());
  }
  std::cerr << TroubleText(search);
  return kNothingShown;
}

}  // namespace hangdog::cli
