if(WIN32)
  hangdog_test(client/platform/windows)
  add_executable(puppet windows/puppet.cc)
  target_link_libraries(puppet PRIVATE hangdog_client_platform_windows)
  hangdog_warnings(puppet)
  add_dependencies(client_platform_windows_test puppet hangdog_probe)
  foreach(target IN ITEMS client_platform_windows_test puppet)
    target_compile_definitions(${target} PRIVATE
      PUPPET="$<TARGET_FILE:puppet>" PROBE="$<TARGET_FILE:hangdog_probe>")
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
