add_subdirectory(page)
hangdog_library(web SOURCES guard.cc page_address.cc page_server.cc site.cc DEPS http page report view)
