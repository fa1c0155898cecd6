#include "client/platform/system.h"

namespace hangdog::platform {

bool UnderWine() { return false; }

std::vector<std::string> BeginProgram(int argc, char** argv) { return {argv + 1, argv + argc}; }

}  // namespace hangdog::platform
