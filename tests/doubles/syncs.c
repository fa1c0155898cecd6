// For LD_PRELOAD: appends a byte to the file SYNCS_FILE for each sync. With SYNCS_BEFORE_KILL=N,
// the process is killed in place of its Nth. tests/e2e/test_state.py compiles this.
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int Sync(long number, int file) {
  static _Atomic long count;
  const char* last = getenv("SYNCS_BEFORE_KILL");
  if (last != NULL && ++count == atol(last)) raise(SIGKILL);
  const int result = (int)syscall(number, file);
  const int log = open(getenv("SYNCS_FILE"), O_WRONLY | O_CREAT | O_APPEND, 0600);
  if (write(log, "s", 1) != 1) abort();
  close(log);
  return result;
}

int fsync(int file) { return Sync(SYS_fsync, file); }

int fdatasync(int file) { return Sync(SYS_fdatasync, file); }
