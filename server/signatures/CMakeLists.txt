hangdog_library(signatures DEPS proto
                SOURCES backends.cc figures.cc phrase_finder.cc signatures.cc table.cc)
