file(GLOB sources CONFIGURE_DEPENDS *.cc)
hangdog_library(connect SOURCES ${sources} DEPS platform proto service)
