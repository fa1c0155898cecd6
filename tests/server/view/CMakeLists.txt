add_library(hangdog_big_job STATIC big_job.cc)
target_link_libraries(hangdog_big_job PUBLIC hangdog_view)
target_compile_options(hangdog_big_job PRIVATE -O0)
hangdog_warnings(hangdog_big_job)

add_executable(simulated_job simulated_job.cc)
target_link_libraries(simulated_job PRIVATE hangdog_big_job hangdog_service)
target_compile_options(simulated_job PRIVATE -O0)
hangdog_warnings(simulated_job)

hangdog_test(view SOURCES picture_test.cc text_test.cc DEPS big_job)
