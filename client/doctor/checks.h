// Judges a launch from facts. Nothing here touches the machine.
#ifndef HANGDOG_CLIENT_DOCTOR_CHECKS_H_
#define HANGDOG_CLIENT_DOCTOR_CHECKS_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/doctor/facts.h"
#include "client/platform/system.h"
#include "hangdog/v1/incident.pb.h"
#include "hangdog/v1/resources.pb.h"

namespace hangdog::doctor {

// One item of the checklist.
struct Check {
  // `summary` is the incident's.
  static Check Problem(std::string topic, v1::Incident incident);
  // Empty sentences are left out.
  static Check Problem(std::string topic, std::string_view kind, bool fatal, std::string summary,
                       const std::vector<std::string>& evidence,
                       const std::vector<std::string>& advice);
  static Check Skipped(std::string topic, std::string reason);

  bool failed() const;

  std::string topic;
  // Worded like an incident's summary.
  std::string summary;
  // Whole sentences. A problem has its own instead.
  std::vector<std::string> notes;
  // Fatal if the launch cannot work, a warning if it may not.
  std::optional<v1::Incident> problem;
  bool skipped = false;
};

namespace topic {
inline constexpr char kGpus[] = "GPUs";
inline constexpr char kTorch[] = "PyTorch";
inline constexpr char kMemory[] = "Memory";
inline constexpr char kShm[] = "Shared memory";
inline constexpr char kOpenFiles[] = "Open files";
inline constexpr char kPort[] = "Master port";
inline constexpr char kMasterAddress[] = "Master address";
inline constexpr char kHostName[] = "Host name";
inline constexpr char kAdapter[] = "Adapter";
inline constexpr char kPageFile[] = "Page file";
inline constexpr char kTestJob[] = "Test job";
}  // namespace topic

// Another program's message, as a sentence of evidence. Empty for an empty one.
std::string Sentence(absl::string_view message);

// Fills in what the user left out. With no number of ranks, there is one for each visible GPU.
Plan MakePlan(std::optional<int> ranks, int workers, std::optional<int> gpus_per_rank,
              const v1::GpuInventory& gpus);

Check CheckGpus(const Plan& plan, const v1::GpuInventory& gpus);
Check CheckTorch(const Plan& plan, const TorchFacts& torch, const v1::GpuInventory& gpus);
Check CheckMemory(const Plan& plan, const TorchFacts& torch, const v1::HostMemory& memory);
// For Windows.
Check CheckPageFile(const v1::HostMemory& memory);
Check CheckShm(const Plan& plan, const v1::HostMemory& memory);
Check CheckOpenFiles(const Plan& plan, const std::optional<platform::OpenFilesLimit>& limit);
Check CheckPort(const Plan& plan, const PortFacts& port);
Check CheckMasterAddress(const Plan& plan, const NameFacts& master);
Check CheckHostName(const Plan& plan, const NameFacts& host);
Check CheckAdapter(const Plan& plan, const NameFacts& host, const AdapterFacts& facts);

// The problems, first cause first: fatal ones before warnings, and a wrong setting before the lack
// of memory that may follow from it.
v1::IncidentList ListIncidents(const std::vector<Check>& checks);

}  // namespace hangdog::doctor

#endif  // HANGDOG_CLIENT_DOCTOR_CHECKS_H_
