// Touching a mapped page raises SIGBUS if its file has been cut short, or its file system is full.
// In a MappedFile, such a page turns into a private one of zeros instead.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <mutex>

#include "client/platform/files.h"
#include "client/platform/internal.h"

namespace hangdog::platform {
namespace {

// The handler can take no lock, so these are used again but never freed.
struct GuardedRange {
  std::atomic<bool> taken = true;
  std::atomic<std::byte*> begin = nullptr;
  std::atomic<std::byte*> end = nullptr;
  GuardedRange* next = nullptr;
};

std::atomic<GuardedRange*> guarded_ranges = nullptr;
struct sigaction previous_action;
size_t page_size = 0;

void OnBusError(int signal, siginfo_t* info, void* /*context*/) {
  auto* const address = static_cast<std::byte*>(info->si_addr);
  for (GuardedRange* range = guarded_ranges; range != nullptr && info->si_code == BUS_ADRERR;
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

GuardedRange* TakeRange() {
  for (GuardedRange* range = guarded_ranges; range != nullptr; range = range->next) {
    if (!range->taken.exchange(true)) return range;
  }
  auto* const range = new GuardedRange{.next = guarded_ranges};
  while (!guarded_ranges.compare_exchange_weak(range->next, range)) {
  }
  return range;
}

class Mapping final : public MappedFile {
 public:
  explicit Mapping(std::span<std::byte> bytes) : bytes_(bytes), range_(TakeRange()) {
    static std::once_flag installed;
    std::call_once(installed, InstallHandler);
    range_->end = bytes.data() + bytes.size();
    range_->begin = bytes.data();
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() override {
    range_->begin = nullptr;
    range_->taken = false;
    munmap(bytes_.data(), bytes_.size());
  }

  std::span<std::byte> bytes() const override { return bytes_; }

 private:
  std::span<std::byte> bytes_;
  GuardedRange* range_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<MappedFile>> MappedFile::Open(const fs::path& path) {
  const std::string failure = "cannot map " + path.string();
  const Handle file(open(path.c_str(), O_RDWR | O_CLOEXEC));
  struct stat info{};
  if (!file.is_open() || fstat(file.get(), &info) != 0) return OsError(errno, failure);
  const auto size = static_cast<size_t>(info.st_size);
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) return OsError(errno, failure);
  return std::make_unique<Mapping>(std::span(static_cast<std::byte*>(start), size));
}

}  // namespace hangdog::platform
