// Which system this is, and how to begin as a program on it.
#ifndef HANGDOG_CLIENT_PLATFORM_SYSTEM_H_
#define HANGDOG_CLIENT_PLATFORM_SYSTEM_H_

#include <string>
#include <vector>

namespace hangdog::platform {

#ifdef _WIN32
inline constexpr bool kWindows = true;
#else
inline constexpr bool kWindows = false;
#endif

// Between the folders of PATH and PYTHONPATH.
inline constexpr char kPathListSeparator[] = {kWindows ? ';' : ':', '\0'};

// Wine stands in for Windows, but makes up some of its figures.
bool UnderWine();

// Call it first in main. Makes the standard streams carry UTF-8 unchanged, and returns the
// arguments after the program's name, in UTF-8.
std::vector<std::string> BeginProgram(int argc, char** argv);

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_SYSTEM_H_
