# Optimised, unlike the tests, since the benchmarks use it too.
add_library(hangdog_big_job STATIC agent.cc big_job.cc shapes.cc)
target_link_libraries(hangdog_big_job PUBLIC hangdog_server_status hangdog_server_diagnosis)
hangdog_warnings(hangdog_big_job)

add_executable(simulated_incident simulated_incident.cc)
target_link_libraries(simulated_incident PRIVATE hangdog_big_job)
hangdog_warnings(simulated_incident)

if(NOT WIN32)
  foreach(name IN ITEMS simulated_agents simulated_rendezvous)
    add_executable(${name} ${name}.cc)
    target_link_libraries(${name} PRIVATE hangdog_big_job hangdog_client_rpc)
    hangdog_warnings(${name})
  endforeach()
endif()
