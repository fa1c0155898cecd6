hangdog_test(words SOURCES address_test.cc redactor_test.cc words_test.cc DEPS proto)
hangdog_test(devices SOURCES devices_test.cc DEPS proto)
hangdog_test(token_keys SOURCES token_keys_test.cc DEPS proto)
