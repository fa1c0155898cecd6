#include "server/render/json.h"

#include <string>

#include "gmock/gmock.h"
#include "google/protobuf/util/json_util.h"
#include "gtest/gtest.h"
#include "tests/server/render/fixture.h"

namespace hangdog::render {
namespace {

using ::testing::HasSubstr;

template <typename T>
std::string Error(const absl::StatusOr<T>& result) {
  return std::string(result.status().message());
}

TEST(Json, OpensFormatOneWhole) {
  // The strict parser fails on any field that has since been renamed, retyped or removed.
  v1::Incident strict;
  ASSERT_TRUE(google::protobuf::util::JsonStringToMessage(FormatOneJson(), &strict).ok());
  EXPECT_EQ(Mismatch().SerializeAsString(), strict.SerializeAsString());
  EXPECT_EQ(IncidentFromJson(ToJson(strict))->SerializeAsString(), strict.SerializeAsString());
}

TEST(Json, WritesEveryFieldOfAnEmptyIncident) {
  v1::IncidentList list;
  EXPECT_THAT(ToJson(list), HasSubstr(R"("incidents": [])"));
  list.add_incidents()->add_rows();
  for (const char* field : {R"("format_version": 1)", R"("recovered": false)", R"("summary": "")",
                            R"("culprit_ranks": [])", R"("processes": [])", R"("where": {)"}) {
    EXPECT_THAT(ToJson(list), HasSubstr(field));
  }
}

TEST(Json, SurvivesBytesThatAreNotUtf8) {
  v1::Incident incident = Mismatch();
  incident.mutable_locations(0)->set_file("caf\xE9.py");
  incident.set_evidence(0, "a\x1b\xFF");
  const v1::Incident read = IncidentFromJson(ToJson(incident)).value();
  EXPECT_EQ(read.locations(0).file(), "caf?.py");
  EXPECT_EQ(read.evidence(0), "a\x1b?");
}

TEST(Json, IgnoresUnknownFields) {
  EXPECT_EQ(IncidentFromJson(R"({"format_version": 1, "new": {"a": [1]}, "kind": "k"})")->kind(),
            "k");
}

TEST(Json, SaysWhyItCannotRead) {
  EXPECT_THAT(Error(IncidentFromJson(FormatOneJson().substr(0, 500))), HasSubstr("damaged"));
  EXPECT_THAT(Error(IncidentFromJson(R"({"lr": 0.1})")), HasSubstr("not a hangdog incident"));
  EXPECT_THAT(Error(IncidentFromJson(R"({"format_version": 2})")), HasSubstr("upgrade hangdog"));
  EXPECT_THAT(Error(IncidentListFromJson(R"({"incidents": [{"format_version": 2, "kind": {}}]})")),
              HasSubstr("upgrade hangdog"));
}

}  // namespace
}  // namespace hangdog::render
