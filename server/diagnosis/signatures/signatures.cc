#include "server/diagnosis/signatures/signatures.h"

namespace hangdog::signatures {
namespace {

// The phrases of all signatures, and for each the signature that it belongs to.
struct PhraseIndex {
  PhraseIndex() {
    for (const Signature& signature : AllSignatures()) {
      phrases.insert(phrases.end(), signature.phrases.begin(), signature.phrases.end());
      phrases.insert(phrases.end(), signature.weak_phrases.begin(), signature.weak_phrases.end());
      owners.resize(phrases.size(), &signature);
    }
  }

  std::vector<Phrase> phrases;
  std::vector<const Signature*> owners;
};

}  // namespace

const Signature& SignatureOf(Cause cause) { return AllSignatures()[static_cast<size_t>(cause)]; }

const Signature* Match(std::string_view text) {
  static const auto* const kIndex = new PhraseIndex;
  static const auto* const kFinder = new PhraseFinder(kIndex->phrases);
  const std::string squeezed = Squeezed(text);
  const Signature* best = nullptr;
  size_t from = 0;
  while (const auto match = kFinder->Find(squeezed, from, squeezed.size())) {
    const Signature* found = kIndex->owners[match->phrase];
    if (best == nullptr || found->cause < best->cause) best = found;
    from = match->end;
  }
  return best;
}

}  // namespace hangdog::signatures
