// SQLite, one transaction at a time.
#ifndef HANGDOG_SERVER_STORAGE_DATABASE_H_
#define HANGDOG_SERVER_STORAGE_DATABASE_H_

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"

struct sqlite3;
struct sqlite3_stmt;

namespace hangdog::storage {

// Text is stored as bytes.
using Value = std::variant<int64_t, std::string_view>;

// A column's value: one of the two is filled in.
struct Cell {
  int64_t number = 0;
  std::string bytes;
};
using Row = std::vector<Cell>;

class Database;

// After its first error, its statements do nothing and give no rows.
class Transaction {
 public:
  // `sql` must be a literal, since it is compiled once.
  std::vector<Row> Run(const char* sql, std::initializer_list<Value> values = {});
  // The first column of the first row; 0 if there is none.
  int64_t Number(const char* sql, std::initializer_list<Value> values = {}) {
    const std::vector<Row> rows = Run(sql, values);
    return rows.empty() ? 0 : rows[0][0].number;
  }
  // Several statements, with no values and no results.
  void RunScript(const std::string& sql);
  // Has all of it undone.
  void Fail(const absl::Status& error) { status_.Update(error); }

 private:
  friend class Database;
  explicit Transaction(Database& database) : database_(database) {}

  Database& database_;
  absl::Status status_;
};

// Whether a commit waits until it, and all before it, are on the disk.
enum class Sync : uint8_t { kLater, kNow };

// Thread-safe. What is committed outlives the process, however that ends. A power cut can undo the
// commits since the last sync, but damages nothing.
class Database {
 public:
  // `path` is in UTF-8, or ":memory:". While the file is open, no other process can open it:
  // ALREADY_EXISTS. DATA_LOSS if it is damaged. `check` can refuse it too. A file that is refused
  // is not changed, and neither is its log.
  static absl::StatusOr<std::unique_ptr<Database>> Open(
      const std::string& path, absl::FunctionRef<void(Transaction&)> check);
  ~Database();

  // All of `work` or none of it.
  absl::Status Transact(absl::FunctionRef<void(Transaction&)> work, Sync sync = Sync::kLater)
      ABSL_LOCKS_EXCLUDED(mutex_);
  // Keeps room inside the files, so that a disk that others fill does not stop the jobs that meet
  // through it. The reserve is renewed if half of it is used, and the disk has room to spare.
  void KeepReserve() ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  friend class Transaction;
  explicit Database(sqlite3* handle) : handle_(handle) {}

  absl::Status LastError() const;

  // Held for as long as there is a Transaction.
  absl::Mutex mutex_;
  sqlite3* handle_;
  absl::flat_hash_map<const void*, sqlite3_stmt*> statements_;
};

}  // namespace hangdog::storage

#endif  // HANGDOG_SERVER_STORAGE_DATABASE_H_
