file(GLOB sources CONFIGURE_DEPENDS *_linux_test.cc *_windows_test.cc)
hangdog_test(platform SOURCES ${sources} DEPS platform)

if(WIN32)
  add_executable(puppet puppet_windows.cc)
  target_link_libraries(puppet PRIVATE hangdog_platform)
  hangdog_warnings(puppet)
  add_dependencies(platform_test puppet hangdog_probe)
  foreach(target IN ITEMS platform_test puppet)
    target_compile_definitions(${target} PRIVATE
      PUPPET="$<TARGET_FILE:puppet>" PROBE="$<TARGET_FILE:hangdog_probe>")
  endforeach()
  return()
endif()

# It needs a glibc that has all that it is compared with.
include(CheckSymbolExists)
check_symbol_exists(arc4random stdlib.h HANGDOG_HAS_GLIBC_2_36)
if(HANGDOG_HAS_GLIBC_2_36)
  hangdog_test(old_glibc SOURCES old_glibc_test.cc
               "${PROJECT_SOURCE_DIR}/client/platform/old_glibc/old_glibc_linux.cc")
endif()
