#include "server/storage/database.h"

#include <sqlite3.h>

#include <filesystem>
#include <fstream>
#include <system_error>

#include "absl/memory/memory.h"
#include "absl/strings/str_replace.h"

namespace hangdog::storage {
namespace {

namespace fs = std::filesystem;

// For the lock of a coordinator that has only just been killed.
constexpr int kBusyMilliseconds = 2000;
// Twice the size at which SQLite empties its log, and begins it again in the same space.
constexpr int64_t kReserveBytes = int64_t{8} << 20;
// Once for the file, once for the log, and as much again. A reserve that reached only the log would
// keep that from being emptied.
constexpr int64_t kRoomNeeded = 4 * kReserveBytes;

void Bind(sqlite3_stmt* statement, int position, const Value& value) {
  if (const auto* bytes = std::get_if<std::string_view>(&value)) {
    // A null pointer would be stored as NULL.
    sqlite3_bind_blob64(statement, position, bytes->empty() ? "" : bytes->data(), bytes->size(),
                        SQLITE_STATIC);
  } else {
    sqlite3_bind_int64(statement, position, std::get<int64_t>(value));
  }
}

Row ReadRow(sqlite3_stmt* statement) {
  Row row(sqlite3_column_count(statement));
  for (int column = 0; column < std::ssize(row); ++column) {
    if (sqlite3_column_type(statement, column) == SQLITE_INTEGER) {
      row[column].number = sqlite3_column_int64(statement, column);
    } else if (const void* bytes = sqlite3_column_blob(statement, column)) {
      row[column].bytes.assign(static_cast<const char*>(bytes),
                               sqlite3_column_bytes(statement, column));
    }
  }
  return row;
}

bool HasLog(const std::string& path) {
  // It would be looked for in the working folder, which may hang.
  if (path == ":memory:") return false;
  std::error_code ignored;
  return fs::exists(std::u8string(path.begin(), path.end()) + u8"-wal", ignored);
}

void CheckIntegrity(Transaction& transaction) {
  const std::vector<Row> rows = transaction.Run("PRAGMA integrity_check(1)");
  if (rows.empty() || rows[0][0].bytes == "ok") return;
  transaction.Fail(absl::DataLossError(
      "the coordinator's state is damaged: " +
      absl::StrReplaceAll(rows[0][0].bytes, {{"*** in database main ***\n", ""}, {"\n", " "}})));
}

bool HasRoom(const fs::path& folder) {
  std::error_code error;
  if (fs::space(folder, error).available < kRoomNeeded || error) return false;
  // Only a write shows a quota.
  const fs::path trial = folder / "room.tmp";
  const std::string block(size_t{1} << 16, '\0');
  std::ofstream file(trial, std::ios::binary);
  for (int64_t bytes = 0; bytes < kRoomNeeded; bytes += std::ssize(block)) file << block;
  file.close();
  fs::remove(trial, error);
  return file.good();
}

bool ShouldRenew(Transaction& transaction) {
  const std::vector<Row> rows = transaction.Run(
      "SELECT file, freelist_count * page_size"
      " FROM pragma_database_list, pragma_freelist_count, pragma_page_size WHERE name = 'main'");
  if (rows.empty() || rows[0][0].bytes.empty()) return false;
  const std::u8string file(rows[0][0].bytes.begin(), rows[0][0].bytes.end());
  std::error_code error;
  // The log is deleted when the file is closed.
  const uintmax_t log_bytes = fs::file_size(file + u8"-wal", error);
  const bool is_low = error || log_bytes < kReserveBytes || rows[0][1].number < kReserveBytes / 2;
  return is_low && HasRoom(fs::path(file).parent_path());
}

}  // namespace

std::vector<Row> Transaction::Run(const char* sql, std::initializer_list<Value> values) {
  if (!status_.ok()) return {};
  sqlite3_stmt*& statement = database_.statements_[sql];
  if (statement == nullptr &&
      sqlite3_prepare_v2(database_.handle_, sql, -1, &statement, nullptr) != SQLITE_OK) {
    Fail(database_.LastError());
    return {};
  }
  int position = 0;
  for (const Value& value : values) Bind(statement, ++position, value);
  std::vector<Row> rows;
  int result = SQLITE_OK;
  while ((result = sqlite3_step(statement)) == SQLITE_ROW) rows.push_back(ReadRow(statement));
  if (result != SQLITE_DONE) {
    Fail(database_.LastError());
    rows.clear();
  }
  sqlite3_reset(statement);
  return rows;
}

void Transaction::RunScript(const std::string& sql) {
  if (status_.ok() &&
      sqlite3_exec(database_.handle_, sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
    Fail(database_.LastError());
  }
}

absl::StatusOr<std::unique_ptr<Database>> Database::Open(
    const std::string& path, absl::FunctionRef<void(Transaction&)> check) {
  sqlite3* handle = nullptr;
  const int result =
      sqlite3_open_v2(path.c_str(), &handle,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  auto database = absl::WrapUnique(new Database(handle));
  if (result != SQLITE_OK) return database->LastError();
  sqlite3_busy_timeout(handle, kBusyMilliseconds);
  // Closing would move the log into the file.
  sqlite3_db_config(handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, HasLog(path) ? 1 : 0, nullptr);
  // With an exclusive lock the log needs no shared memory, which network file systems lack.
  Transaction setup(*database);
  setup.RunScript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT");
  check(setup);
  CheckIntegrity(setup);
  setup.RunScript(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY;"
      "PRAGMA journal_size_limit = 67108864");
  if (!setup.status_.ok()) return setup.status_;
  sqlite3_db_config(handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, nullptr);
  // This syncs the log first. A coordinator may have been killed between a write and its sync.
  sqlite3_wal_checkpoint(handle, nullptr);
  return database;
}

Database::~Database() {
  for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
  sqlite3_close(handle_);
}

absl::Status Database::Transact(absl::FunctionRef<void(Transaction&)> work, Sync sync) {
  const absl::MutexLock lock(&mutex_);
  Transaction transaction(*this);
  if (sync == Sync::kNow) transaction.RunScript("PRAGMA synchronous = FULL");
  transaction.Run("BEGIN");
  work(transaction);
  transaction.Run("COMMIT");
  if (!transaction.status_.ok()) Transaction(*this).Run("ROLLBACK");
  if (sync == Sync::kNow) Transaction(*this).RunScript("PRAGMA synchronous = NORMAL");
  return transaction.status_;
}

// Neither file shrinks when a table is dropped, and SQLite uses free pages before it adds any.
void Database::KeepReserve() {
  const auto fill = [](Transaction& transaction) {
    if (!ShouldRenew(transaction)) return;
    transaction.RunScript("DROP TABLE IF EXISTS reserve; CREATE TABLE reserve (zeros BLOB)");
    transaction.Run("INSERT INTO reserve VALUES (zeroblob(?))", {kReserveBytes});
  };
  // Apart, since pages that are freed before a commit may never be written.
  const auto empty = [](Transaction& transaction) {
    transaction.RunScript("DROP TABLE IF EXISTS reserve");
  };
  // Nothing needs the reserve until the disk is full.
  Transact(fill).IgnoreError();
  Transact(empty).IgnoreError();
}

absl::Status Database::LastError() const {
  const std::string message = sqlite3_errmsg(handle_);
  switch (sqlite3_errcode(handle_)) {
    case SQLITE_BUSY:
      return absl::AlreadyExistsError(message);
    case SQLITE_NOTADB:
    case SQLITE_CORRUPT:
      return absl::DataLossError("the coordinator's state is damaged: " + message);
    default:
      return absl::InternalError("the coordinator cannot store its state: " + message);
  }
}

}  // namespace hangdog::storage
