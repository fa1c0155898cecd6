#include "server/diagnosis/signatures/signatures.h"

#include <cstddef>

namespace hangdog::signatures {
namespace {

class Matcher {
 public:
  Matcher() : finder_(ListPhrases(owners_)) {}

  const Signature* Best(std::string_view squeezed) const {
    const Signature* best = nullptr;
    size_t from = 0;
    while (const auto match = finder_.Find(squeezed, from, squeezed.size())) {
      const Signature* found = owners_[match->phrase];
      if (best == nullptr || found->cause < best->cause) best = found;
      from = match->end;
    }
    return best;
  }

 private:
  static std::vector<Phrase> ListPhrases(std::vector<const Signature*>& owners) {
    std::vector<Phrase> phrases;
    for (const Signature& signature : AllSignatures()) {
      phrases.insert(phrases.end(), signature.wordings.begin(), signature.wordings.end());
      phrases.insert(phrases.end(), signature.weak_wordings.begin(), signature.weak_wordings.end());
      owners.resize(phrases.size(), &signature);
    }
    return phrases;
  }

  std::vector<const Signature*> owners_;
  PhraseFinder finder_;
};

}  // namespace

const Signature& SignatureOf(Cause cause) { return AllSignatures()[static_cast<size_t>(cause)]; }

const Signature* Match(std::string_view text) {
  static const auto* const kMatcher = new Matcher;
  return kMatcher->Best(Squeezed(text));
}

}  // namespace hangdog::signatures
