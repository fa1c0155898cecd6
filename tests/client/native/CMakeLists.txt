if(TARGET hangdog_client)
  hangdog_test(native SOURCES pipe_linux_test.cc DEPS client platform)
endif()
