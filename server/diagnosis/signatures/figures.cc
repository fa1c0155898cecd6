#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/substitute.h"
#include "common/text/words.h"
#include "re2/re2.h"
#include "server/diagnosis/signatures/signatures.h"

namespace hangdog::signatures {
namespace {

enum class Unit : uint8_t { kAsWritten, kBytes, kMilliseconds };

struct Figure {
  Cause cause;
  // With one or two groups.
  const char* pattern;
  const char* sentence;
  // Of the first group.
  Unit unit = Unit::kAsWritten;
};

constexpr char kDockerName[] = R"(((?:host|gateway|kubernetes)\.docker\.internal))";
constexpr char kDockerSentence[] =
    "$0 is a name that Docker Desktop puts in the hosts file, where its address may be out of "
    "date. On one machine, set MASTER_ADDR=127.0.0.1.";

// Of those that make the same sentence, the first that matches is used.
constexpr auto kFigures = std::to_array<Figure>({
    {Cause::kInvalidOrdinal, R"(accelerators available: (\d+))", "Visible GPUs: $0."},
    {Cause::kInvalidOrdinal, R"(on CUDA device (\d+) but torch.cuda.device_count\(\) is (\d+))",
     "A checkpoint saved on GPU $0 was loaded with $1 visible; torch.load needs map_location."},
    {Cause::kDuplicateGpu, R"(rank (\d+) and rank (\d+) both on)", "Ranks $0 and $1 share one."},
    {Cause::kUnpicklable, R"(pickle '([\w.]+)' object)", "The object's type is $0."},
    {Cause::kUnpicklable, R"(pickle ([\w.]+?) objects)", "The object's type is $0."},
    {Cause::kUnpicklable, R"((?:local object|attribute) '([\w.<>]+)')", "The object is $0."},
    {Cause::kUnpicklable, R"(<function ([\w.<>]+?) at 0x)", "The object is $0."},
    {Cause::kUnpicklable, R"(pickle (?:local object)? <class '([\w.<>]+)')", "The object is $0."},
    {Cause::kPortInUse, R"((?:port: |\]:|0\.0\.0\.0:)(\d+))", "The port is $0."},
    {Cause::kUnusedParameters, R"(indices which did not receive grad for rank (\d+))",
     "Set TORCH_DISTRIBUTED_DEBUG=INFO to get the names of rank $0's unused parameters."},
    {Cause::kSizeMismatch, R"(op\.nbytes\. (\d+) vs (\d+))",
     "A peer sent $0 bytes where $1 were expected."},
    {Cause::kSizeMismatch, R"(has (\d+) params, while rank \d+ has inconsistent (\d+) params)",
     "One rank's model has $0 parameter tensors and another's has $1."},
    {Cause::kCommitLimit, R"(Error loading "[^"]*\\([\w.]+\.dll))",
     "It struck while torch was loading $0."},
    {Cause::kGpuOutOfMemory, R"(Tried to allocate ([\d.]+) ([KMG]iB|bytes))",
     "It tried to allocate $0 $1."},
    {Cause::kGpuOutOfMemory, R"(([\d.]+) ([MG]iB) total capacity)", "The GPU has $0 $1 in all."},
    {Cause::kGpuOutOfMemory, R"(total capaci?ty of ([\d.]+) ([MG]iB))",
     "The GPU has $0 $1 in all."},
    {Cause::kGpuOutOfMemory, R"(([\d.]+) ([KMG]iB|bytes) (?:is )?free)", "Only $0 $1 was free."},
    {Cause::kGpuOutOfMemory, R"(([\d.]+) ([KMG]iB) (?:already allocated|is allocated by PyTorch))",
     "The process's own tensors held $0 $1."},
    {Cause::kHostOutOfMemory, R"(you tried to allocate (\d+) bytes)", "It tried to allocate $0.",
     Unit::kBytes},
    {Cause::kHostOutOfMemory, R"(Unable to allocate ([\d.]*\d)\.? ([KMGTP]iB))",
     "It tried to allocate $0 $1."},
    {Cause::kWorkerException, R"(Caught (\w+) in DataLoader worker process (\d+))",
     "Worker $1 raised $0."},
    {Cause::kWorkerDied, R"(by signal: (Killed))",
     "The worker was killed by SIGKILL, which is what the kernel sends when memory runs out."},
    {Cause::kWorkerDied, R"(by signal: (Segmentation) (fault))", "The worker had a $0 $1."},
    {Cause::kWorkerDied, R"(with exit code (\d+))", "The worker exited with code $0."},
    {Cause::kCollectiveTimeout, R"(OpType=_?([A-Z_]+))", "The collective was $0."},
    {Cause::kCollectiveTimeout, R"(SeqNum=(\d+))", "It was number $0 in its group."},
    {Cause::kCollectiveTimeout, R"((?:waiting|Timeout\(ms\)=|monitoredBarrier (?:in|after))(\d+))",
     "The timeout was $0.", Unit::kMilliseconds},
    {Cause::kRendezvousTimeout, R"((\d+)/(\d+) clients joined)", "Only $0 of $1 ranks joined."},
    {Cause::kRendezvousTimeout, R"(world_size=(\d+), (?:worker_count|num_workers_joined)=(\d+))",
     "Only $1 of $0 ranks joined."},
    {Cause::kRendezvousTimeout, R"(trying to connect to \(([\w.:-]+), (\d+)\))",
     "Nothing answered at $0, port $1."},
    {Cause::kRendezvousTimeout, kDockerName, kDockerSentence},
    {Cause::kConnectFailed, kDockerName, kDockerSentence},
});

std::string InUnit(const std::string& figure, Unit unit) {
  uint64_t number = 0;
  if (unit == Unit::kAsWritten || !absl::SimpleAtoi(figure, &number)) return figure;
  return unit == Unit::kBytes ? BytesText(number) : SecondsText(static_cast<double>(number) / 1000);
}

}  // namespace

std::vector<std::string> Figures(Cause cause, std::string_view text) {
  const std::string squeezed = Squeezed(text);
  std::vector<std::string> sentences;
  std::string_view last_used;
  for (const Figure& figure : kFigures) {
    if (figure.cause != cause || figure.sentence == last_used) continue;
    const std::unique_ptr<RE2> pattern = SqueezedPattern(figure.pattern);
    std::array<re2::StringPiece, 3> groups;
    if (!pattern->Match(squeezed, 0, squeezed.size(), RE2::UNANCHORED, groups.data(), 3)) continue;
    sentences.push_back(absl::Substitute(
        figure.sentence, InUnit(groups[1].as_string(), figure.unit), groups[2].as_string()));
    last_used = figure.sentence;
  }
  return sentences;
}

}  // namespace hangdog::signatures
