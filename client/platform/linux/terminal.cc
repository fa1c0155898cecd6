#include <unistd.h>

#include "client/platform/subprocess.h"
#include "client/platform/system.h"

namespace hangdog::platform {

bool PrepareStdoutForEscapes() {
  return isatty(STDOUT_FILENO) == 1 && GetVariable("TERM") != "dumb";
}

}  // namespace hangdog::platform
