// Room inside the state's files, so that a disk that others fill does not stop the jobs that meet
// through it.
#ifndef HANGDOG_SERVER_STORAGE_RESERVE_H_
#define HANGDOG_SERVER_STORAGE_RESERVE_H_

#include "server/storage/database.h"

namespace hangdog::storage {

// Renews the reserve if half of it is used, and the disk has room to spare.
void KeepReserve(Database& database);

}  // namespace hangdog::storage

#endif  // HANGDOG_SERVER_STORAGE_RESERVE_H_
