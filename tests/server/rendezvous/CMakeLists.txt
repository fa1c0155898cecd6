hangdog_test(rendezvous SOURCES keys_test.cc meetings_test.cc hub_test.cc DEPS hub)
