hangdog_test(http SOURCES http_test.cc DEPS http)
