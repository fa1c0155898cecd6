// --webhook and --on-incident, for `run` and `serve`.
#ifndef HANGDOG_CLI_HOOK_FLAGS_H_
#define HANGDOG_CLI_HOOK_FLAGS_H_

#include <string>

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace hangdog::cli {

// Each is empty if it was not given.
struct HookFlags {
  std::string webhook;
  std::string command;
};

// `flags` must outlive the parsing.
void AddHookFlags(CLI::App& command, HookFlags& flags);

}  // namespace hangdog::cli

#endif  // HANGDOG_CLI_HOOK_FLAGS_H_
