hangdog_library(report
  SOURCES html.cc incident_folder.cc json.cc layout.cc news.cc saved_incidents.cc stack_groups.cc
          stack_lines.cc stack_tree.cc text.cc
  DEPS page proto)
