hangdog_test(platform SOURCES memory_test.cc system_test.cc DEPS platform)

# It needs a glibc that has all that it is compared with.
include(CheckSymbolExists)
check_symbol_exists(arc4random stdlib.h HANGDOG_HAS_GLIBC_2_36)
if(HANGDOG_HAS_GLIBC_2_36)
  hangdog_test(old_glibc SOURCES old_glibc_test.cc
               "${PROJECT_SOURCE_DIR}/client/platform/old_glibc/old_glibc_linux.cc")
endif()
