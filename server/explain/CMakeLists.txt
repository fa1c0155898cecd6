file(GLOB sources CONFIGURE_DEPENDS *.cc)
hangdog_library(explain SOURCES ${sources} DEPS proto report signatures)
