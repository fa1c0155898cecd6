hangdog_test(web SOURCES site_test.cc DEPS web)
target_compile_definitions(web_test PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/../report")
