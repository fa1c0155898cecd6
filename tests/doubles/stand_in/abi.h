// What the stand-in needs of CUDA's and NCCL's headers, which the build does not have. Its
// functions leave out the last parameters where they read none of them.
#ifndef HANGDOG_TESTS_DOUBLES_STAND_IN_ABI_H_
#define HANGDOG_TESTS_DOUBLES_STAND_IN_ABI_H_

#include <cstddef>
#include <cstring>

namespace hangdog::doubles {

inline constexpr int kSuccess = 0;

inline constexpr int kCudaOutOfMemory = 2;
inline constexpr int kCudaInvalidDevice = 101;
inline constexpr int kCudaNotReady = 600;
inline constexpr int kCudaNotSupported = 801;
inline constexpr int kCudaCaptureUnsupported = 900;
inline constexpr int kCudaCaptureInvalidated = 901;

inline constexpr int kNcclInvalidArgument = 4;
inline constexpr int kNcclInvalidUsage = 5;
inline constexpr int kNcclRemoteError = 6;
inline constexpr int kNcclInProgress = 7;

// Fills in a field of a struct that is known only by its offsets.
template <typename Field>
void PutField(void* object, size_t offset, Field value) {
  std::memcpy(static_cast<char*>(object) + offset, static_cast<const void*>(&value), sizeof(Field));
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
// From the double of the driver.
int cuInit(unsigned flags);
int cuDriverGetVersion(int* version);
int cuDeviceGetCount(int* count);
int cuDeviceGetUuid_v2(unsigned char* uuid, int device);

int cudaGetDevice(int* device);
}
// NOLINTEND(readability-identifier-naming)

}  // namespace hangdog::doubles

#endif  // HANGDOG_TESTS_DOUBLES_STAND_IN_ABI_H_
