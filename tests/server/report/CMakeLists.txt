hangdog_test(report SOURCES files_test.cc owners_linux_test.cc text_test.cc DEPS report)
target_compile_definitions(report_test PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}")
