file(GLOB sources CONFIGURE_DEPENDS *.cc)
hangdog_library(state SOURCES ${sources} DEPS proto)
