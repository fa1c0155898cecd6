file(GLOB sources CONFIGURE_DEPENDS *.cc)
hangdog_library(coordinator SOURCES ${sources} DEPS diagnosis forecast job proto view)
