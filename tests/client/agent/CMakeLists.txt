hangdog_test(agent SOURCES agent_test.cc cut_ring_linux_test.cc measures_test.cc reporter_test.cc
  save_meter_linux_test.cc user_signals_test.cc DEPS agent)
