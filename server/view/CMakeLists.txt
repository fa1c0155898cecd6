file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/hub_source.cc$")
hangdog_library(view SOURCES ${sources} DEPS diagnosis job proto report)
# Apart, since the coordinator uses the rest to illustrate its incidents.
hangdog_library(hub_view SOURCES hub_source.cc DEPS hub view)
