file(GLOB sources CONFIGURE_DEPENDS *.cc)
hangdog_library(report SOURCES ${sources} DEPS page proto)
