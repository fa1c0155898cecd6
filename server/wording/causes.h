// The words for each cause. causes.cc has the table of summaries and advice.
#ifndef HANGDOG_SERVER_WORDING_CAUSES_H_
#define HANGDOG_SERVER_WORDING_CAUSES_H_

#include "server/diagnosis/rules/finding.h"
#include "server/wording/phrases.h"

namespace hangdog::wording {

using diagnosis::Cause;
using diagnosis::Finding;

// The finding's incident, without what stacks will add.
v1::Incident DescribeCause(const Finding& finding);

// Adds what the table cannot hold: rows, places, and sentences that depend on the details. The
// incident has its kind, and the sentences of the table.
using Details = void(const Finding&, v1::Incident&);

// In mismatch.cc.
Details DescribeRendezvous, DescribeGroupMismatch, DescribeMismatch, DescribeStrayCall,
    DescribeArgumentMismatch, DescribeSplits, DescribeDivergentRange, DescribeEarlierMismatch;
// In hangs.cc.
Details DescribeDeadlock, DescribeLostBatch, DescribeStuckRank, DescribeHangAtEnd, DescribeStall;
// In job_stall.cc.
Details DescribeJobStall;
// In deaths.cc.
Details DescribeRefusal, DescribeGpuFault, DescribeExit, DescribeVictim, DescribeLostHost,
    DescribeSilentHost;
// In crash_report.cc.
Details DescribeCrash;

}  // namespace hangdog::wording

#endif  // HANGDOG_SERVER_WORDING_CAUSES_H_
