// A job's place in the coordinator's state.
#ifndef HANGDOG_SERVER_RENDEZVOUS_ARCHIVE_H_
#define HANGDOG_SERVER_RENDEZVOUS_ARCHIVE_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "server/storage/records.h"

namespace hangdog::rendezvous {

struct Archive {
  absl::Status Transact(absl::FunctionRef<void(storage::JobRecords&)> work,
                        storage::Sync sync = storage::Sync::kLater) const {
    return database->Transact(
        [&](storage::Transaction& transaction) {
          storage::JobRecords records(transaction, job);
          work(records);
        },
        sync);
  }

  storage::Database* database = nullptr;
  int64_t job = 0;
};

}  // namespace hangdog::rendezvous

#endif  // HANGDOG_SERVER_RENDEZVOUS_ARCHIVE_H_
