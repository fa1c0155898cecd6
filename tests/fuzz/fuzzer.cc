// fuzzer --target=NAME [libFuzzer's flags, folders and files]

#include <algorithm>
#include <span>
#include <string_view>

#include "tests/fuzz/mutator.h"
#include "tests/fuzz/script.h"
#include "tests/fuzz/target.h"

namespace fuzz = hangdog::fuzz;

namespace {

const fuzz::Target* target = nullptr;

std::string_view View(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

// Leaves out the last steps, if there is no room for all.
size_t Put(std::vector<fuzz::Step> steps, uint8_t* data, size_t most) {
  std::string script = fuzz::WriteScript(steps);
  for (; script.size() > most; script = fuzz::WriteScript(steps)) steps.pop_back();
  std::ranges::copy(script, data);
  return script.size();
}

}  // namespace

extern "C" {

// NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer's signature.
int LLVMFuzzerInitialize(int* count, char*** words) {
  for (const std::string_view word : std::span(*words, *count)) {
    for (const auto& [name, each] : fuzz::Targets()) {
      if (word == "--target=" + name) target = &each;
    }
  }
  fuzz::Require(target != nullptr, "--target= names a folder of tests/fuzz/inputs");
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  target->run(View(data, size));
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  if (target->grammar.empty()) return LLVMFuzzerMutate(data, size, most);
  std::vector<fuzz::Step> steps = fuzz::ReadScript(View(data, size));
  fuzz::Mutator(target->grammar, seed).Mutate(steps);
  return Put(std::move(steps), data, most);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t* first, size_t first_size, const uint8_t* second,
                                 size_t second_size, uint8_t* data, size_t most, unsigned seed) {
  // Plain bytes have libFuzzer's own crossing among their mutations.
  if (target->grammar.empty()) return 0;
  std::vector<fuzz::Step> steps = fuzz::ReadScript(View(first, first_size));
  fuzz::Mutator(target->grammar, seed).Cross(steps, fuzz::ReadScript(View(second, second_size)));
  return Put(std::move(steps), data, most);
}

}  // extern "C"
