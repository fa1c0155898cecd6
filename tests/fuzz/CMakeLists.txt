add_library(hangdog_fuzz_targets STATIC target.cc script.cc coordinator_targets.cc ring_targets.cc
            text_targets.cc)
target_link_libraries(hangdog_fuzz_targets PUBLIC hangdog_client_agent hangdog_client_relay
  hangdog_client_supervisor hangdog_server_explain hangdog_server_jobs hangdog::deps)
target_compile_options(hangdog_fuzz_targets PRIVATE -O0)
hangdog_warnings(hangdog_fuzz_targets)

hangdog_test(fuzz DEPS fuzz_targets)
target_compile_definitions(fuzz_test PRIVATE INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/inputs")

# Other builds have it only for the linter.
add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer.cc mutator.cc)
target_link_libraries(fuzzer PRIVATE hangdog_fuzz_targets hangdog::deps)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
hangdog_warnings(fuzzer)
