hangdog_test(coordinator SOURCES hosts_test.cc memory_watch_test.cc DEPS coordinator)
