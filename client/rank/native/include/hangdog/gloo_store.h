// A hangdog::Store as gloo's rendezvous store.
#ifndef HANGDOG_GLOO_STORE_H_
#define HANGDOG_GLOO_STORE_H_

#include <gloo/common/error.h>
#include <gloo/rendezvous/store.h>

#include <chrono>
#include <string>
#include <utility>
#include <vector>

#include "hangdog/store.h"

namespace hangdog {

// Like gloo's own stores, it throws gloo::IoException.
class GlooStore : public gloo::rendezvous::Store {
 public:
  // Each context that meets in one store needs a name of its own.
  explicit GlooStore(hangdog::Store store, const std::string& name = "world")
      : store_(std::move(store)), prefix_("gloo/" + name + "/") {}

  void set(const std::string& key, const std::vector<char>& data) override {
    AsGloo([&] { store_.Set(prefix_ + key, {data.data(), data.size()}); });
  }

  std::vector<char> get(const std::string& key) override {
    std::string value;
    AsGloo([&] { value = store_.Get(prefix_ + key); });
    return {value.begin(), value.end()};
  }

  void wait(const std::vector<std::string>& keys) override { wait(keys, store_.timeout()); }

  void wait(const std::vector<std::string>& keys,
            const std::chrono::milliseconds& timeout) override {
    std::vector<std::string> prefixed = keys;
    for (std::string& key : prefixed) key.insert(0, prefix_);
    AsGloo([&] { store_.WithTimeout(timeout).Wait(prefixed); });
  }

 private:
  template <typename Body>
  static void AsGloo(Body body) {
    try {
      body();
    } catch (const StoreError& error) {
      throw gloo::IoException(error.what());
    }
  }

  hangdog::Store store_;
  std::string prefix_;
};

}  // namespace hangdog

#endif  // HANGDOG_GLOO_STORE_H_
