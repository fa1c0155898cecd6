#include "server/storage/reserve.h"

#include <filesystem>
#include <fstream>
#include <string>
#include <system_error>

namespace hangdog::storage {
namespace {

namespace fs = std::filesystem;

// Twice the size at which SQLite empties its log, and begins it again in the same space.
constexpr int64_t kReserveBytes = int64_t{8} << 20;
// Once for the file, once for the log, and as much again. A reserve that reached only the log would
// keep that from being emptied.
constexpr int64_t kRoomNeeded = 4 * kReserveBytes;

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

// Neither file shrinks when a table is dropped, and SQLite uses free pages before it adds any.
void KeepReserve(Database& database) {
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
  database.Transact(fill).IgnoreError();
  database.Transact(empty).IgnoreError();
}

}  // namespace hangdog::storage
