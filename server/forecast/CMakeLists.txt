file(GLOB sources CONFIGURE_DEPENDS *.cc)
hangdog_library(forecast SOURCES ${sources})
