// Windows 10 has this library and Wine 8 does not. py-spy needs its one function in order to start.
#include <windows.h>
// After windows.h.
#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE bytes, SIZE_T count) {
  return RtlGenRandom(bytes, (ULONG)count);
}
