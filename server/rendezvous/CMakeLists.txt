file(GLOB sources CONFIGURE_DEPENDS *.cc)
hangdog_library(rendezvous SOURCES ${sources} DEPS proto state)
