#include "client/platform/linux/mapping_guard.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <mutex>

namespace hangdog::platform {

// The handler can take no lock, so these are used again but never freed.
struct MappingGuard::Range {
  std::atomic<bool> taken = true;
  std::atomic<std::byte*> begin = nullptr;
  std::atomic<std::byte*> end = nullptr;
  Range* next = nullptr;
};

namespace {

using Range = MappingGuard::Range;

std::atomic<Range*> ranges = nullptr;
struct sigaction previous_action;
size_t page_size = 0;

void OnBusError(int signal, siginfo_t* info, void* /*context*/) {
  auto* const address = static_cast<std::byte*>(info->si_addr);
  for (Range* range = ranges; range != nullptr && info->si_code == BUS_ADRERR;
       range = range->next) {
    std::byte* const begin = range->begin;
    if (begin == nullptr || address < begin || address >= range->end) continue;
    if (mmap(address - ((address - begin) % page_size), page_size, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) {
      return;
    }
  }
  sigaction(signal, &previous_action, nullptr);
  (void)raise(signal);
}

void InstallHandler() {
  page_size = sysconf(_SC_PAGESIZE);
  struct sigaction action{};
  action.sa_sigaction = OnBusError;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, &previous_action);
}

Range* TakeRange() {
  for (Range* range = ranges; range != nullptr; range = range->next) {
    if (!range->taken.exchange(true)) return range;
  }
  auto* const range = new Range{.next = ranges};
  while (!ranges.compare_exchange_weak(range->next, range)) {
  }
  return range;
}

}  // namespace

MappingGuard::MappingGuard(std::span<std::byte> bytes) : range_(TakeRange()) {
  static std::once_flag installed;
  std::call_once(installed, InstallHandler);
  range_->end = bytes.data() + bytes.size();
  range_->begin = bytes.data();
}

MappingGuard::~MappingGuard() {
  range_->begin = nullptr;
  range_->taken = false;
}

}  // namespace hangdog::platform
