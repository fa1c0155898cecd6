hangdog_test(server/diagnosis/forecast)
hangdog_test(server/diagnosis/signatures)

hangdog_test(server/render DEPS server/incident_files)
hangdog_test(server/status DEPS big_job server/notify)
hangdog_test(server/http)
hangdog_test(server/notify)
hangdog_test(server/web)
if(NOT WIN32)
  hangdog_test(server/incident_files)
endif()

hangdog_test(server/rendezvous DEPS server/jobs)
hangdog_test(server/coordinator DEPS big_job)
