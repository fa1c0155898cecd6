// scale_diagnosis RANKS: for each shape of a BigJob, prints its name and the CPU seconds of three
// diagnoses. It fails if one is wrong.
#include <algorithm>
#include <ctime>
#include <exception>
#include <iostream>
#include <string>

#include "server/diagnosis/diagnose.h"
#include "tests/big_job/big_job.h"

namespace hangdog::sim {
namespace {

bool Measure(const Shape& shape, int ranks) {
  BigJob job(shape.name, ranks);
  std::cout << shape.name;
  const diagnosis::Options options;
  diagnosis::Finding finding;
  for (int run = 0; run < 3; ++run) {
    const std::clock_t start = std::clock();
    const diagnosis::Diagnosis result = diagnosis::Diagnose(job.training(), options);
    std::cout << " " << static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    if (result.finding) finding = *result.finding;
  }
  std::cout << "\n" << std::flush;
  return finding.kind == shape.kind && std::ranges::equal(finding.culprits, shape.Culprits(ranks));
}

}  // namespace
}  // namespace hangdog::sim

int main(int argc, char** argv) {
  try {
    const int ranks = std::stoi(argc == 2 ? argv[1] : "");
    for (const hangdog::sim::Shape& shape : hangdog::sim::Shapes()) {
      if (hangdog::sim::Measure(shape, ranks)) continue;
      std::cerr << "the verdict on " << shape.name << " is wrong\n";
      return 1;
    }
  } catch (const std::exception&) {
    std::cerr << "usage: scale_diagnosis RANKS\n";
    return 2;
  }
}
