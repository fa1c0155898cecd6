hangdog_test(common/text)
hangdog_test(common/rpc)
