hangdog_test(coordinator SOURCES hosts_test.cc large_job_test.cc memory_watch_test.cc
             DEPS big_job coordinator)
