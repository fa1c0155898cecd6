#include "client/agent/events/user_code.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace hangdog::agent {
namespace {

enum class Owner : uint8_t { kUser, kPackage, kLibrary };

char Folded(char letter) { return letter == '\\' ? '/' : absl::ascii_tolower(letter); }

bool IsUnder(std::string_view file, std::string_view root) {
  if (file.size() <= root.size() || Folded(file[root.size()]) != '/') return false;
  // Windows takes either case and either slash, and Python keeps what it was given.
  return root.starts_with('/')
             ? file.starts_with(root)
             : std::ranges::equal(file.substr(0, root.size()), root, {}, Folded, Folded);
}

bool IsInstalled(const std::string& path) {
  return absl::StrContains(path, "site-packages") || absl::StrContains(path, "dist-packages");
}

// The adapter's frames.py draws the same lines for call sites.
Owner OwnerOf(const v1::Frame& frame, const std::vector<std::string>& library_roots) {
  const std::string& file = frame.file();
  if (frame.native() || absl::StrContains(file, "torchinductor_")) return Owner::kLibrary;
  if (file.starts_with('<')) {
    return file.starts_with("<stdin") || file.starts_with("<ipython") ? Owner::kUser
                                                                      : Owner::kLibrary;
  }
  // The standard library's folder holds site-packages too.
  const bool installed = IsInstalled(file);
  for (const std::string& root : library_roots) {
    if (IsUnder(file, root) && installed == IsInstalled(root)) return Owner::kLibrary;
  }
  return installed ? Owner::kPackage : Owner::kUser;
}

bool StartsChild(const v1::Frame& frame) {
  return frame.function().ends_with("_bootstrap") && frame.file().ends_with("process.py");
}

// From a library's header, or from a library that is linked statically.
bool IsBorrowed(const v1::Frame& frame) {
  static constexpr const char* kFolders[] = {
      "/usr/include/", "/usr/lib/",      "/usr/local/include/", "/usr/local/cuda", "/include/c++/",
      "-packages/",    "/include/gloo/", "/include/hangdog/",   "/include/torch/", "/include/c10/"};
  static constexpr const char* kPrefixes[] = {
      "gloo::", "hangdog::", "c10::", "c10d::", "at::", "torch::", "__", "_start"};
  const std::string& function = frame.function();
  // A template's name starts with its return type, so only the lack of a file makes this telling.
  const bool standard = function.starts_with("std::") || function.starts_with("void std::");
  const auto is_in = [&](const char* folder) { return absl::StrContains(frame.file(), folder); };
  const auto starts = [&](const char* prefix) { return function.starts_with(prefix); };
  return (frame.line() == 0 && (standard || starts("0x") || starts("nccl") || starts("cuda"))) ||
         std::ranges::any_of(kFolders, is_in) || std::ranges::any_of(kPrefixes, starts);
}

}  // namespace

void NarrowNativeUserCode(Frames& frames) {
  for (v1::Frame& frame : frames) frame.set_user_code(frame.user_code() && !IsBorrowed(frame));
  // What was built with debug information is more surely the user's, and says more.
  const auto has_line = [](const v1::Frame& f) { return f.user_code() && f.line() > 0; };
  if (std::ranges::none_of(frames, has_line)) return;
  for (v1::Frame& frame : frames) frame.set_user_code(has_line(frame));
}

void MarkUserCode(const std::vector<std::string>& library_roots, Frames& frames) {
  const auto is_ours = [&](const v1::Frame& frame) {
    return !library_roots.empty() && IsUnder(frame.file(), library_roots.front());
  };
  frames.erase(std::ranges::remove_if(frames, is_ours).begin(), frames.end());
  if (const auto start = std::ranges::find_if(frames, StartsChild); start != frames.end()) {
    frames.erase(start + 1, frames.end());
  }

  // The user's own program may be an installed package.
  const auto is_users = [&](const v1::Frame& f) {
    return OwnerOf(f, library_roots) == Owner::kUser;
  };
  const Owner wanted = std::ranges::any_of(frames, is_users) ? Owner::kUser : Owner::kPackage;
  // Code from `python -c` has no file. That is also how multiprocessing starts its children.
  const bool is_child = std::ranges::any_of(frames, [](const v1::Frame& frame) {
    return StartsChild(frame) || frame.function() == "spawn_main" ||
           frame.file().ends_with("forkserver.py");
  });
  for (v1::Frame& frame : frames) {
    const bool command_line = frame.file() == "<string>" && !is_child;
    frame.set_user_code(command_line || OwnerOf(frame, library_roots) == wanted);
  }
}

}  // namespace hangdog::agent
