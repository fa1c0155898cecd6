# What both client/ and server/ use, from the lowest layer up.
hangdog_library(common/base)
hangdog_library(common/os)
hangdog_library(common/text DEPS common/base proto/util)
hangdog_library(common/rpc DEPS common/base common/text)
