hangdog_test(preflight SOURCES checks_test.cc gpu_evidence_test.cc gpus_test.cc
             self_test_test.cc DEPS preflight)
add_dependencies(preflight_test hangdog gpu_doubles)
target_compile_definitions(preflight_test PRIVATE
  HANGDOG_EXECUTABLE="$<TARGET_FILE:hangdog>" GPU_DOUBLES="$<TARGET_FILE_DIR:double_cuda>")
