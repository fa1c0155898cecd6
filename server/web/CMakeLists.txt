add_subdirectory(page)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
hangdog_library(web SOURCES ${sources} DEPS http page report view)
