file(GLOB sources CONFIGURE_DEPENDS *.cc)
hangdog_library(signatures SOURCES ${sources} DEPS proto)
