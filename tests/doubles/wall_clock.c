// For LD_PRELOAD: a wall clock that a test can set, while the machine's stays as it is.
//
// WALL_CLOCK_FILE names a file whose first 8 bytes are the seconds to add. As after a real jump, a
// wait for a time of day that is under way ends sooner or later, and the monotonic clock is not
// affected. tests/e2e/test_own_faults.py compiles this.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

enum { kSecondNs = 1000000000, kSliceNs = 20000000, kLongerThanAnyUptime = 1000000000 };

static const volatile int64_t* offset_seconds;
static int (*real_clock_gettime)(clockid_t, struct timespec*);
static long (*real_syscall)(long, ...);
static volatile bool has_begun;

// Other libraries' constructors may call before this one's has run.
__attribute__((constructor)) static void Prepare(void) {
  if (has_begun) return;
  has_begun = true;
  real_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
  real_syscall = dlsym(RTLD_NEXT, "syscall");
  const int file = open(getenv("WALL_CLOCK_FILE"), O_RDONLY);
  offset_seconds = mmap(NULL, sizeof(int64_t), PROT_READ, MAP_SHARED, file, 0);
  close(file);
}

int clock_gettime(clockid_t clock, struct timespec* now) {
  Prepare();
  // ASan's allocator asks from inside dlsym.
  if (offset_seconds == NULL) {
    *now = (struct timespec){0};
    return 0;
  }
  const int result = real_clock_gettime(clock, now);
  if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) now->tv_sec += *offset_seconds;
  return result;
}

int gettimeofday(struct timeval* now, void* zone) {
  struct timespec exact;
  clock_gettime(CLOCK_REALTIME, &exact);
  *now = (struct timeval){exact.tv_sec, exact.tv_nsec / 1000};
  return 0;
}

time_t time(time_t* copy) {
  struct timespec exact;
  clock_gettime(CLOCK_REALTIME, &exact);
  if (copy != NULL) *copy = exact.tv_sec;
  return exact.tv_sec;
}

// Gives a monotonic time a short way towards a time of day. False once that has passed.
static bool NextSlice(const struct timespec* deadline, struct timespec* end) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  const double left_ns =
      (double)(deadline->tv_sec - now.tv_sec) * kSecondNs + (deadline->tv_nsec - now.tv_nsec);
  if (left_ns <= 0) return false;
  clock_gettime(CLOCK_MONOTONIC, end);
  end->tv_nsec += left_ns < kSliceNs ? (long)left_ns : kSliceNs;
  end->tv_sec += end->tv_nsec / kSecondNs;
  end->tv_nsec %= kSecondNs;
  return true;
}

int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex,
                           const struct timespec* deadline) {
  // A condition does not say which clock it was made for.
  if (deadline->tv_sec < kLongerThanAnyUptime) {
    return pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, deadline);
  }
  struct timespec end;
  if (!NextSlice(deadline, &end)) return ETIMEDOUT;
  pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &end);
  return 0;  // Callers allow for waking early.
}

// Abseil and libstdc++ wait on futexes through this.
long syscall(long number, ...) {
  long a[6];
  va_list arguments;
  va_start(arguments, number);
  for (int i = 0; i < 6; ++i) a[i] = va_arg(arguments, long);
  va_end(arguments);
  Prepare();
  if (number != SYS_futex || (a[1] & FUTEX_CLOCK_REALTIME) == 0 || a[3] == 0) {
    return real_syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
  }
  for (struct timespec end; NextSlice((const struct timespec*)a[3], &end);) {
    const long result =
        real_syscall(number, a[0], a[1] & ~FUTEX_CLOCK_REALTIME, a[2], &end, a[4], a[5]);
    if (result == 0 || errno != ETIMEDOUT) return result;
  }
  errno = ETIMEDOUT;
  return -1;
}
