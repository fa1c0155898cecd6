hangdog_test(relay SOURCES frames_test.cc DEPS relay)
