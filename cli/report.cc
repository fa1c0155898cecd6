// hangdog report [--html] [--output FILE] PATH
#include <filesystem>
#include <fstream>
#include <iostream>
#include <memory>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "cli/commands.h"
#include "common/os/private_files.h"
#include "common/text/layout.h"
#include "server/incident_files/saved_incidents.h"
#include "server/render/html.h"
#include "server/render/text.h"

namespace hangdog::cli {
namespace {

struct ReportFlags {
  std::string path;
  bool html = false;
  std::string output;
};

struct File {
  std::filesystem::path path;
  v1::IncidentList list;
};

int PrintError(const absl::Status& status) {
  std::cerr << "hangdog: " << status.message() << "\n";
  return kUsageError;
}

std::string AsText(const std::vector<File>& files, bool with_names) {
  std::ostringstream text;
  const char* gap = "";
  for (const auto& [path, list] : files) {
    if (with_names) {
      text << gap << "== " << Sanitized(path.string()) << "\n";
      gap = "\n";
    }
    if (list.incidents().empty()) text << "hangdog: the list holds no incident\n";
    for (const v1::Incident& incident : list.incidents()) {
      text << gap << render::FullText(incident);
      gap = "\n";
    }
  }
  return text.str();
}

std::string AsHtml(const std::vector<File>& files) {
  std::vector<const v1::Incident*> incidents;
  for (const File& file : files) {
    for (const v1::Incident& incident : file.list.incidents()) incidents.push_back(&incident);
  }
  return render::ToHtml(incidents);
}

absl::Status Write(const std::string& content, const std::string& output) {
  std::ofstream file;
  if (!output.empty()) {
    // What is there already, such as a pipe, is used as it is.
    if (!os::CreatePrivateFile(output, content, os::Access::kFolderOwnerToo)) {
      return absl::OkStatus();
    }
    file.open(std::filesystem::path(output), std::ios::binary);
  }
  if ((output.empty() ? std::cout : file) << content << std::flush) return absl::OkStatus();
  return absl::FailedPreconditionError("cannot write " +
                                       (output.empty() ? "the report" : Sanitized(output)) +
                                       "; choose another place with --output");
}

int Report(const ReportFlags& flags) {
  const std::filesystem::path chosen = flags.path;
  const auto paths = incident_files::FindIncidentFiles(chosen);
  if (!paths.ok()) return PrintError(paths.status());
  int exit_status = 0;
  std::vector<File> files;
  for (const std::filesystem::path& path : *paths) {
    auto list = incident_files::ReadIncidentFile(path);
    // One damaged file must not hide the others.
    if (list.ok()) {
      files.push_back({path, *std::move(list)});
    } else {
      exit_status = PrintError(list.status());
    }
  }
  if (files.empty()) return exit_status;
  const bool with_names = paths->size() > 1 || paths->front().parent_path() != chosen.parent_path();
  const absl::Status written =
      Write(flags.html ? AsHtml(files) : AsText(files, with_names), flags.output);
  return written.ok() ? exit_status : PrintError(written);
}

}  // namespace

void AddReport(CLI::App& app, int& exit_status) {
  CLI::App* command = app.add_subcommand("report", "Show a saved incident again");
  const auto flags = std::make_shared<ReportFlags>();
  command->add_option("PATH", flags->path, "An incident's file, or a report folder")->required();
  command->add_flag("--html", flags->html, "As a web page that opens offline");
  command->add_option("-o,--output", flags->output, "Write it to this file")->type_name("FILE");
  command->callback([flags, &exit_status] { exit_status = Report(*flags); });
}

}  // namespace hangdog::cli
