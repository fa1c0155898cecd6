#include "server/diagnosis/forecast/forecast.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>
#include <vector>

#include "gtest/gtest.h"

namespace hangdog::forecast {
namespace {

constexpr double kMb = 1 << 20;
constexpr double kGb = 1 << 30;
constexpr double kHour = 3600;
constexpr int64_t kRank = 1;

uint64_t Bytes(double bytes) { return static_cast<uint64_t>(bytes); }

struct Moment {
  PoolSample pool;
  std::vector<ProcessSample> processes;

  void AddRank(int64_t id, double bytes) {
    processes.push_back({.id = id, .private_bytes = Bytes(bytes)});
    pool.used_bytes += Bytes(bytes);
  }

  void AddWorkers(int64_t first_id, int count, double bytes) {
    for (int64_t id = first_id; id < first_id + count; ++id) {
      processes.push_back(
          {.id = id, .private_bytes = Bytes(bytes), .worker = true, .owner_id = kRank});
      pool.used_bytes += Bytes(bytes);
    }
  }
};
using Trace = std::function<Moment(double seconds)>;

Moment OneRank(double limit, double bytes) {
  Moment moment = {.pool = {.limit_bytes = Bytes(limit)}};
  moment.AddRank(kRank, bytes);
  return moment;
}

struct Outcome {
  bool warned = false;
  bool killed = false;
  double warned_at = 0;
  // From the first warning to the kill.
  double notice = 0;
  TrendWarning trend;
  BurstWarning burst;
  Forecast last;
  size_t most_points = 0;
};

// Samples about every `interval` seconds, until the trace passes its limit or `seconds` are over.
Outcome Play(double seconds, double interval, const Trace& trace) {
  PoolForecast forecast;
  Outcome outcome;
  for (int sample = 0; sample * interval < seconds && !outcome.killed; ++sample) {
    const double now = (sample + (0.1 * std::sin(sample))) * interval;
    const auto [pool, processes] = trace(now);
    outcome.killed = pool.used_bytes > pool.reachable_limit_bytes.value_or(pool.limit_bytes);
    if (outcome.killed) {
      outcome.notice = outcome.warned ? now - outcome.warned_at : 0;
      break;
    }
    outcome.last = forecast.Observe(absl::UnixEpoch() + absl::Seconds(now), pool, processes);
    outcome.most_points = std::max(outcome.most_points, forecast.stored_points());
    if (!outcome.warned && (outcome.last.trend || outcome.last.burst)) {
      outcome.warned = true;
      outcome.warned_at = now;
      outcome.trend = outcome.last.trend.value_or(TrendWarning{});
      outcome.burst = outcome.last.burst.value_or(BurstWarning{});
    }
  }
  return outcome;
}

// Up to `bytes` either way, and the same in every run.
double Noise(double seconds, double bytes) {
  std::minstd_rand random(static_cast<uint32_t>(seconds * 7919) + 1);
  random.discard(3);
  return std::uniform_real_distribution(-bytes, bytes)(random);
}

double Sawtooth(double seconds, double period) { return std::fmod(seconds, period) / period; }

TEST(Trend, AFastLeakInASmallContainerGetsSecondsOfNotice) {
  for (const double interval : {0.25, 0.5, 1.0}) {
    for (const double rate : {20 * kMb, 35 * kMb, 50 * kMb}) {
      SCOPED_TRACE(testing::Message() << rate / kMb << " MB/s every " << interval << " s");
      const Outcome outcome = Play(120, interval, [&](double t) {
        return OneRank(kGb, (50 * kMb * std::min(t, 4.0)) + (rate * std::max(t - 8, 0.0)));
      });
      ASSERT_TRUE(outcome.killed);
      EXPECT_GE(outcome.notice, 2.5);
      EXPECT_NEAR(absl::ToDoubleSeconds(outcome.trend.time_left), outcome.notice, 1.5);
    }
  }
}

TEST(Trend, ALeakInStepsIsWarnedAboutBeforeTheLastStep) {
  for (const double period : {1.0, 2.0, 20.0, 600.0}) {
    SCOPED_TRACE(period);
    const Outcome outcome = Play(20 * period, 0.5, [&](double t) {
      return OneRank(kGb, (200 * kMb) + (90 * kMb * std::floor(t / period)));
    });
    ASSERT_TRUE(outcome.killed);
    EXPECT_GE(outcome.notice, 0.9 * period);
  }
}

TEST(Trend, ALeakOverDaysGetsHoursOfNoticeFromABoundedHistory) {
  const Outcome outcome = Play(100 * kHour, 10, [](double t) {
    return OneRank(64 * kGb, (20 * kGb) + (0.6 * kGb * t / kHour) + Noise(t, 20 * kMb));
  });
  ASSERT_TRUE(outcome.killed);
  EXPECT_GT(outcome.notice, 6 * kHour);
  EXPECT_NEAR(absl::ToDoubleSeconds(outcome.trend.time_left) / outcome.notice, 1, 0.2);
  EXPECT_LE(outcome.most_points, 2 * 512);
}

TEST(Trend, ALeakUnderASawtoothIsFound) {
  const Outcome outcome = Play(20 * kHour, 5, [](double t) {
    return OneRank(32 * kGb, (8 * kGb) + (8 * kGb * Sawtooth(t, 600)) + (2 * kGb * t / kHour));
  });
  ASSERT_TRUE(outcome.killed);
  EXPECT_GT(outcome.notice, kHour / 2);
}

TEST(Trend, ALeakThatBeginsAfterAnHourIsFound) {
  const Outcome outcome = Play(2 * kHour, 0.5, [](double t) {
    return OneRank(kGb, (700 * kMb) + (30 * kMb * std::max(t - kHour, 0.0)));
  });
  ASSERT_TRUE(outcome.killed);
  EXPECT_GE(outcome.notice, 3);
}

TEST(Trend, NamesTheWorkerThatGrowsAndNotTheLargestProcess) {
  const Outcome outcome = Play(kHour, 1, [](double t) {
    Moment moment = OneRank(8 * kGb, (5 * kGb) + Noise(t, 10 * kMb));
    moment.AddWorkers(10, 3, 100 * kMb);
    moment.AddWorkers(20, 1, (100 * kMb) + (5 * kMb * t));
    return moment;
  });
  ASSERT_EQ(outcome.trend.growing.size(), 1);
  EXPECT_EQ(outcome.trend.growing[0].id, 20);
  EXPECT_NEAR(outcome.trend.growing[0].growth_bytes, outcome.trend.growth_bytes, 100 * kMb);
}

TEST(Trend, NamesAllRanksThatLeakAlike) {
  const Outcome outcome = Play(kHour, 1, [](double t) {
    Moment moment = {.pool = {.limit_bytes = Bytes(16 * kGb)}};
    for (int id = 1; id <= 8; ++id) moment.AddRank(id, kGb + (kMb * t));
    return moment;
  });
  EXPECT_EQ(outcome.trend.growing.size(), 8);
}

TEST(Trend, NamesNobodyWhenAnotherProgramGrows) {
  const Outcome outcome = Play(kHour, 1, [](double t) {
    Moment moment = OneRank(8 * kGb, (2 * kGb) + (1024 * t));
    moment.pool.used_bytes += Bytes(10 * kMb * t);
    return moment;
  });
  EXPECT_TRUE(outcome.warned);
  EXPECT_TRUE(outcome.trend.growing.empty());
}

TEST(Trend, AWarningEndsWhenTheGrowthDoes) {
  const Outcome outcome =
      Play(120, 0.5, [](double t) { return OneRank(kGb, std::min(30 * kMb * t, 0.96 * kGb)); });
  EXPECT_TRUE(outcome.warned);
  EXPECT_FALSE(outcome.last.trend);
}

TEST(Trend, AWarningEndsWhenTheLimitIsRaised) {
  const Outcome outcome =
      Play(34, 0.5, [](double t) { return OneRank(t < 32 ? kGb : 4 * kGb, 30 * kMb * t); });
  EXPECT_TRUE(outcome.warned);
  EXPECT_FALSE(outcome.last.trend);
}

TEST(Quiet, LoadingADatasetUpToFourFifths) {
  for (const double loading : {2.0, 16.0, 300.0, 2 * kHour}) {
    SCOPED_TRACE(loading);
    EXPECT_FALSE(Play(3 * loading, std::max(0.25, loading / 2000), [&](double t) {
                   return OneRank(kGb, (0.8 * kGb * std::min(t / loading, 1.0)) + (5 * kMb) +
                                           Noise(t, 5 * kMb));
                 }).warned);
  }
}

TEST(Quiet, OneLargeAllocation) {
  EXPECT_FALSE(Play(120, 0.5, [](double t) {
                 return OneRank(kGb, (t < 30 ? 0.3 * kGb : 0.95 * kGb) + (1024 * t));
               }).warned);
}

TEST(Quiet, ACacheThatFillsEverMoreSlowly) {
  for (const double time_constant : {10.0, kHour}) {
    EXPECT_FALSE(Play(10 * time_constant, time_constant / 100, [&](double t) {
                   return OneRank(16 * kGb, 0.92 * 16 * kGb * (1 - std::exp(-t / time_constant)));
                 }).warned);
  }
}

TEST(Quiet, ASawtooth) {
  for (const double period : {20.0, 600.0}) {
    EXPECT_FALSE(Play(50 * period, 0.5, [&](double t) {
                   return OneRank(
                       kGb, (0.55 * kGb) + (0.33 * kGb * Sawtooth(t, period)) + Noise(t, 3 * kMb));
                 }).warned);
  }
}

TEST(Quiet, AMachineThatSitsAt92Percent) {
  EXPECT_FALSE(Play(48 * kHour, 10, [](double t) {
                 return OneRank(32 * kGb, (0.92 * 32 * kGb * std::min(t / 200, 1.0)) + (300 * kMb) +
                                              Noise(t, 300 * kMb));
               }).warned);
}

TEST(Quiet, APoolWithNoLimitOrNoPassingTime) {
  PoolForecast forecast;
  for (uint64_t used = 0; used < 1000; ++used) {
    EXPECT_FALSE(forecast.Observe(absl::UnixEpoch(), {used, 1000}, {}).trend);
    EXPECT_FALSE(forecast.Observe(absl::FromUnixSeconds(1), {used, 0}, {}).trend);
  }
}

// Four workers throughout, and four more for five minutes at the end of every hour.
void AddHourlyEvaluation(double t, double bytes_per_worker, Moment& moment) {
  moment.AddWorkers(10, 4, bytes_per_worker);
  if (std::fmod(t, kHour) > kHour - 300) {
    moment.AddWorkers(100 + (10 * static_cast<int>(t / kHour)), 4, bytes_per_worker);
  }
}

TEST(Burst, AnEvaluationThatNoLongerFitsIsAnnounced) {
  const Outcome outcome = Play(5 * kHour, 5, [](double t) {
    Moment moment = OneRank(16 * kGb, t < 2.25 * kHour ? 4 * kGb : 9 * kGb);
    AddHourlyEvaluation(t, kGb, moment);
    return moment;
  });
  ASSERT_TRUE(outcome.killed);
  EXPECT_GT(outcome.notice, kHour / 2);
  EXPECT_EQ(outcome.burst.workers, 4);
  EXPECT_EQ(outcome.burst.bytes_per_worker, kGb);
  EXPECT_EQ(outcome.burst.headroom_bytes, 3 * kGb);
  EXPECT_FALSE(outcome.burst.assumed);
}

TEST(Burst, EvaluationsThatFitAndBriefCheckpointsAreQuiet) {
  EXPECT_FALSE(Play(5 * kHour, 5, [](double t) {
                 const bool checkpoint = std::abs(std::fmod(t, kHour) - 1000) < 10;
                 Moment moment = OneRank(16 * kGb, checkpoint ? 10 * kGb : 7 * kGb);
                 AddHourlyEvaluation(t, kGb, moment);
                 return moment;
               }).warned);
}

TEST(Burst, WorkersThatOnlyPreparedTheDataAreNotExpectedBack) {
  EXPECT_FALSE(Play(kHour, 5, [](double t) {
                 Moment moment = OneRank(16 * kGb, t < 100 ? kGb : 10 * kGb);
                 moment.AddWorkers(t < 100 ? 100 : 200, t < 100 ? 12 : 2, kGb);
                 return moment;
               }).warned);
}

// 16 GB of RAM, of which Windows takes 5, and a page file that grows to keep use below 90%.
Moment OnWindows(Moment moment, double largest_page_file) {
  moment.pool.used_bytes += Bytes(5 * kGb);
  const double reachable = (16 * kGb) + largest_page_file;
  moment.pool.limit_bytes =
      Bytes(std::clamp(static_cast<double>(moment.pool.used_bytes) / 0.9, 18 * kGb, reachable));
  moment.pool.reachable_limit_bytes = Bytes(reachable);
  return moment;
}

TEST(Commit, APageFileThatKeepsUpIsNoAlarm) {
  EXPECT_FALSE(Play(kHour, 1, [](double t) {
                 Moment moment = OneRank(0, std::min(100 * kMb * t, 10 * kGb));
                 moment.AddWorkers(10, std::clamp(static_cast<int>(t / 5) - 20, 0, 4), 2.5 * kGb);
                 return OnWindows(moment, 48 * kGb);
               }).warned);
}

TEST(Commit, UseThatLevelsOffNearTheLargestPageFileIsNoAlarm) {
  const Outcome outcome = Play(10 * kHour, 10, [](double t) {
    const double bytes = (20.5 * kGb * (1 - std::exp(-t / 900))) + (100 * kMb);
    return OnWindows(OneRank(0, bytes + Noise(t, 50 * kMb)), 12 * kGb);
  });
  EXPECT_FALSE(outcome.warned);
  EXPECT_FALSE(outcome.killed);
}

TEST(Commit, ALeakIsJudgedByTheLargestPageFile) {
  const Outcome outcome = Play(30 * kHour, 10, [](double t) {
    return OnWindows(OneRank(0, (4 * kGb) + (3 * kGb * t / kHour)), 48 * kGb);
  });
  ASSERT_TRUE(outcome.killed);
  EXPECT_GT(outcome.notice, 2 * kHour);
  EXPECT_LT(outcome.notice, 4 * kHour);
}

TEST(Commit, TheFirstEvaluationIsForeseenHoursAhead) {
  const Outcome outcome = Play(5 * kHour, 5, [](double t) {
    Moment moment = OneRank(0, 6 * kGb);
    moment.AddWorkers(10, t < 3 * kHour ? 4 : 8, 2.5 * kGb);
    return OnWindows(moment, 12 * kGb);
  });
  ASSERT_TRUE(outcome.killed);
  EXPECT_GT(outcome.notice, 2.9 * kHour);
  EXPECT_TRUE(outcome.burst.assumed);
  EXPECT_FALSE(outcome.burst.fits_after_growth);
  EXPECT_EQ(outcome.burst.workers, 4);
  EXPECT_EQ(outcome.burst.headroom_bytes, 7 * kGb);
}

TEST(Commit, ABurstThatNeedsThePageFileToGrowIsMarkedSo) {
  const Outcome outcome = Play(1.5 * kHour, 5, [](double t) {
    Moment moment = OneRank(0, 6 * kGb);
    AddHourlyEvaluation(t, 2.5 * kGb, moment);
    return OnWindows(moment, 48 * kGb);
  });
  EXPECT_GT(outcome.warned_at, kHour);
  EXPECT_TRUE(outcome.burst.fits_after_growth);
  EXPECT_FALSE(outcome.burst.assumed);
}

}  // namespace
}  // namespace hangdog::forecast
