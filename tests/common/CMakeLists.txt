hangdog_test(common/base)
hangdog_test(common/text)
hangdog_test(common/rpc)
