#include "server/state/schema.h"

#include <system_error>

#include "absl/strings/str_cat.h"
#include "server/state/reserve.h"

namespace hangdog::state {
namespace {

namespace fs = std::filesystem;

// "hdog"
constexpr int64_t kApplicationId = 0x68646f67;

// A `record` is a Protobuf message: an Attempt, a CallResponse, an IncidentRecord.
constexpr char kTables[] = R"(
  CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name BLOB NOT NULL UNIQUE, last_used INTEGER NOT NULL,
    key_count INTEGER NOT NULL DEFAULT 0, key_bytes INTEGER NOT NULL DEFAULT 0);
  CREATE TABLE attempts (job INTEGER, number INTEGER, record BLOB, PRIMARY KEY (job, number));
  CREATE TABLE keys (
    job INTEGER, attempt INTEGER, key BLOB, value BLOB, PRIMARY KEY (job, attempt, key));
  CREATE TABLE answers (
    job INTEGER, client BLOB, attempt INTEGER, record BLOB, PRIMARY KEY (job, client));
  CREATE TABLE incidents (job INTEGER, number INTEGER, record BLOB, PRIMARY KEY (job, number));

  CREATE TRIGGER key_added AFTER INSERT ON keys BEGIN
    UPDATE jobs SET key_count = key_count + 1,
                    key_bytes = key_bytes + length(new.key) + length(new.value) WHERE id = new.job;
  END;
  CREATE TRIGGER key_changed AFTER UPDATE ON keys BEGIN
    UPDATE jobs SET key_bytes = key_bytes + length(new.value) - length(old.value)
                WHERE id = new.job;
  END;
  CREATE TRIGGER key_removed AFTER DELETE ON keys BEGIN
    UPDATE jobs SET key_count = key_count - 1,
                    key_bytes = key_bytes - length(old.key) - length(old.value) WHERE id = old.job;
  END;
)";

int64_t Number(Transaction& transaction, const char* sql) {
  const std::vector<Row> rows = transaction.Run(sql);
  return rows.empty() ? 0 : rows[0][0].number;
}

bool IsEmpty(Transaction& transaction) {
  return Number(transaction, "SELECT count(*) FROM sqlite_master") == 0;
}

void Prepare(Transaction& transaction) {
  if (!IsEmpty(transaction)) return;
  transaction.RunScript(absl::StrCat(kTables, "PRAGMA application_id = ", kApplicationId,
                                     "; PRAGMA user_version = ", kStateVersion));
}

void CheckFormat(Transaction& transaction) {
  if (IsEmpty(transaction)) return;
  const int64_t version = Number(transaction, "PRAGMA user_version");
  if (Number(transaction, "PRAGMA application_id") != kApplicationId) {
    transaction.Fail(absl::DataLossError("it is another program's database"));
  } else if (version > kStateVersion) {
    transaction.Fail(
        absl::FailedPreconditionError(absl::StrCat("a newer hangdog wrote it, in format ", version,
                                                   ", and this one reads format ", kStateVersion)));
  }
}

absl::Status WithMend(const std::string& file, const absl::Status& error) {
  std::string why = absl::StrCat(error.message(), "; ");
  if (absl::IsAlreadyExists(error)) why = "another coordinator is using it; stop that one, or ";
  if (absl::IsDataLoss(error)) why += "move it away, or ";
  if (absl::IsFailedPrecondition(error)) why += "upgrade hangdog, or ";
  return {error.code(),
          absl::StrCat("cannot open ", file, ": ", why, "choose another folder with --state-dir")};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Database>> OpenState(const fs::path& folder) {
  std::string file = ":memory:";
  if (!folder.empty()) {
    std::error_code error;
    const std::u8string name = fs::absolute(folder / "state.db", error).u8string();
    file.assign(name.begin(), name.end());
    // It holds the jobs' keys and stacks.
    if (fs::create_directories(folder, error)) {
      std::error_code ignored;
      fs::permissions(folder, fs::perms::owner_all, ignored);
    }
    if (error) return WithMend(file, absl::InternalError(error.message()));
  }
  absl::StatusOr<std::unique_ptr<Database>> database = Database::Open(file, CheckFormat);
  const absl::Status status = database.ok() ? (*database)->Transact(Prepare) : database.status();
  if (!status.ok()) return WithMend(file, status);
  KeepReserve(**database);
  return database;
}

}  // namespace hangdog::state
