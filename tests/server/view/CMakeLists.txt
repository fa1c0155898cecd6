hangdog_test(view SOURCES picture_test.cc text_test.cc webhook_body_test.cc DEPS big_job)
