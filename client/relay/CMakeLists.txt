file(GLOB sources CONFIGURE_DEPENDS *.cc)
hangdog_library(relay SOURCES ${sources} DEPS connect platform proto service)
