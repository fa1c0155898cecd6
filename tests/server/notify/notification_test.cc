#include "server/notify/notification.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/big_job/big_job.h"

namespace hangdog::notify {
namespace {

TEST(Notifier, TellsOnlyOfChangesThatMatter) {
  Notifier notifier;
  v1::IncidentUpdate update;
  update.set_number(1);
  v1::Incident& incident = *update.mutable_incident() = sim::BigJob("stuck", 4).Incident();
  incident.set_summary("a\x1b[2J\"b\\\n<!channel>\xFF");
  const v1::Notification first = notifier.Observe("bert", update).value();
  EXPECT_EQ(first.event(), "reported");
  EXPECT_EQ(first.text(), R"(hangdog: job bert: warning: a"b\ &lt;!channel&gt;?)");
  EXPECT_EQ(first.incident().sources_size() + first.incident().processes_size(), 0);
  incident.set_outcome("the job is left running");
  EXPECT_FALSE(notifier.Observe("bert", update));
  EXPECT_TRUE(notifier.Observe("another", update));
  incident.set_severity("fatal");
  EXPECT_EQ(notifier.Observe("bert", update)->event(), "revised");
  incident.set_recovered(true);
  EXPECT_EQ(notifier.Observe("bert", update)->event(), "recovered");
}

TEST(Notifier, LeavesOutTheMessagesOfExceptions) {
  v1::IncidentUpdate update;
  v1::Incident& incident = *update.mutable_incident();
  incident.set_severity("fatal");
  incident.set_summary("rank 1 raised gaierror: row 7, raised X: private...");
  v1::Frame& place = *incident.add_locations();
  place.set_file("/a/train.py");
  place.set_line(5);
  incident.add_evidence("The error was Custom: private.");
  incident.add_evidence("Thread t of rank 1 died 2 s ago of Bad: private, from a.py:3 in f.");
  incident.add_evidence("Rank 0 saw KeyError: private.");
  incident.add_evidence("It waits for: a lock.");
  const v1::Notification notification = Notifier().Observe("default", update).value();
  EXPECT_THAT(notification.text(), testing::EndsWith("rank 1 raised gaierror at train.py:5"));
  EXPECT_THAT(notification.incident().evidence(),
              testing::ElementsAre("The error was Custom.",
                                   "Thread t of rank 1 died 2 s ago of Bad, from a.py:3 in f.",
                                   "Rank 0 saw KeyError.", "It waits for: a lock."));
}

}  // namespace
}  // namespace hangdog::notify
