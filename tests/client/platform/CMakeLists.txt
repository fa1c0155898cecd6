if(WIN32)
  hangdog_test(client/platform/windows)
  add_executable(test_child windows/test_child.cc)
  target_link_libraries(test_child PRIVATE hangdog_client_platform_windows)
  hangdog_warnings(test_child)
  add_dependencies(client_platform_windows_test test_child hangdog_probe)
  foreach(target IN ITEMS client_platform_windows_test test_child)
    target_compile_definitions(${target} PRIVATE
      TEST_CHILD="$<TARGET_FILE:test_child>" PROBE="$<TARGET_FILE:hangdog_probe>")
  endforeach()
  return()
endif()

hangdog_test(client/platform/linux)

# It needs a glibc that has all that it is compared with.
include(CheckSymbolExists)
check_symbol_exists(arc4random stdlib.h HANGDOG_HAS_GLIBC_2_36)
if(HANGDOG_HAS_GLIBC_2_36)
  hangdog_test(client/platform/linux/old_glibc)
  target_sources(client_platform_linux_old_glibc_test PRIVATE
                 "${PROJECT_SOURCE_DIR}/client/platform/linux/old_glibc/old_glibc.cc")
  set_target_properties(client_platform_linux_old_glibc_test PROPERTIES UNITY_BUILD OFF)
endif()
