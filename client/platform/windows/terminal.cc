#include <windows.h>

#include "client/platform/system.h"

namespace hangdog::platform {

bool PrepareStdoutForEscapes() {
  HANDLE out = GetStdHandle(STD_OUTPUT_HANDLE);
  DWORD mode = 0;
  return GetConsoleMode(out, &mode) != 0 &&
         SetConsoleMode(out, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0;
}

}  // namespace hangdog::platform
