file(GLOB sources CONFIGURE_DEPENDS *.cc)
hangdog_library(agent SOURCES ${sources} DEPS connect platform preflight proto service stacks)
