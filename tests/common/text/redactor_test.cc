#include "common/text/redactor.h"

#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "hangdog/v1/coordinator.pb.h"

namespace hangdog {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

std::string Redacted(const std::string& text) { return Redactor({}).Redacted(text); }

TEST(Redactor, HidesEachFormOfSecret) {
  const std::string tail(30, 'x');
  for (const std::string& text : std::initializer_list<std::string>{
           "https://me:MADEUP@host/a",
           "https://MADEUP@host/a",
           "postgres://me:a/MADEUP#@b@host:5432/db",
           "redis://:MADEUP@host",
           "cut short at https://me:MADEUP...",
           "https://host/a?X-Amz-Signature=MADEUP&b=MADEUP",
           "https://host/a?MADEUP",
           "https://host/#access_token=MADEUP",
           "Max retries exceeded with url: /a/b?code=MADEUP (Caused by",
           "https://hooks.slack.com/services/T000/B000/MADEUP" + tail,
           "url: /api/webhooks/1234/MADEUP" + tail,
           "hf_MADEUP" + tail,
           "ghp_MADEUP" + tail,
           "sk-proj-MADEUP" + tail,
           "xoxb-1-MADEUP" + tail,
           "AKIAMADEUP0000000000",
           "eyJhbGciOiJI.MADEUP.MADEUP",
           "-----BEGIN RSA PRIVATE KEY-----\nMADEUP\nMADEUP",
           "Authorization: Basic MADEUP",
           "{'Authorization': 'Token MADEUP'}",
           "('Cookie', b'a=1; b=MADEUP')",
           "Invalid header value b'Bearer MADEUP\\n'",
           "host=db password=MADEUP user=me",
           "Server=db;Pwd=MADEUP;",
           "password: MADEUP",
           "password='a MADEUP'",
           R"({"apiKey": "MADEUP"})",
           R"({\"client_secret\": \"MADEUP\"})",
           "config={'db': {'password': b'MADEUP'}}",
           "auth=('me', 'MADEUP')",
           "WANDB_API_KEY=MADEUP",
           "NCCL_KEY=MADEUP",
           "x-api-key: MADEUP",
           "Command '['login', '--token', 'MADEUP']' returned 1",
           "tool --verbose --password MADEUP",
           "tool --hf-token=MADEUP",
           "curl -u me:MADEUP host",
           "Incorrect API key provided: MADEUP0123456789abc"}) {
    EXPECT_THAT(Redacted(text), Not(HasSubstr("MADEUP"))) << text;
    EXPECT_EQ(Redacted(Redacted(text)), Redacted(text));
  }
}

TEST(Redactor, KeepsWhatIsAround) {
  EXPECT_EQ(Redacted("403 for 'https://me:pw@host:8/a?b=c', so stop"),
            "403 for 'https://(hidden)@host:8/a?(hidden)', so stop");
  EXPECT_EQ(Redacted("f(token='abc', password=abc, n=1)"),
            "f(token='(hidden)', password=(hidden), n=1)");
}

TEST(Redactor, LeavesOrdinaryErrorsAlone) {
  for (const char* text :
       {"KeyError: 'input_ids'",
        "Missing key(s) in state_dict: \"encoder.layer1.weight\"",
        "Timeout waiting for key: default_pg/0/1 after 1000 ms",
        "Unexpected key: layer12_conv34_weight",
        "Use `tokenizer.pad_token = tokenizer.eos_token` or {'pad_token': '[PAD]'}",
        "max_tokens=4096, token_type_ids=None, use_auth_token=True",
        "invalid token: expected a string",
        "forward pass: loss is NaN",
        "pass --token to log in",
        "cache_key=abc",
        "PWD=/home/me",
        "Expected signature: (Tensor a) -> Tensor",
        "Bearer authentication is needed",
        "tcp://node-1:29500",
        "tcp://::1:29500",
        "hangdog://node:29600/bert",
        "file:///tmp/a@b",
        "http://host:8080/models/a@main",
        "no file matches /data/img_?.png",
        "hf_hub_download failed",
        "[../third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [::1]:80",
        "CUDA out of memory. See https://pytorch.org/docs/cuda.html#env"}) {
    EXPECT_EQ(Redacted(text), text);
  }
}

TEST(Redactor, HidesTheValuesOfSecretVariables) {
  const Redactor redactor({"HF_TOKEN=a.b+c=d", "MY_KEY=a.b+c=def", "DB_PASSWORD=process",
                           "SHORT_TOKEN=1", "TOKENIZERS_PARALLELISM=parallel", "PWD=/home/me",
                           "TOKEN_FILE=/home/me"});
  EXPECT_EQ(redactor.Redacted("xa.b+c=dx a.b+c=def process"), "x(hidden)x (hidden) (hidden)");
  EXPECT_EQ(redactor.Redacted("1 parallel multiprocessing /home/me"),
            "1 parallel multiprocessing /home/me");
}

TEST(Redactor, ReachesEveryTextOfAReportButNotItsIdentifiers) {
  v1::WatchRequest report;
  report.set_host("ubuntu");
  v1::Process& process = *report.add_processes();
  process.mutable_ending()->mutable_exception()->set_message("token=MADEUP");
  process.mutable_last_seen()->set_file("/home/ubuntu/train.py");
  process.mutable_expectation()->set_label("https://host/?a=MADEUP");
  process.add_memberships()->set_store("etcd://me:MADEUP@host");
  process.mutable_gpu_use()->add_environment("NVIDIA_API_KEY=MADEUP");
  v1::StackReply& stacks = *report.add_stacks();
  (*stacks.mutable_processes())[1].add_threads()->set_name("password=MADEUP");
  stacks.add_attachments()->set_text("secret: MADEUP");
  stacks.add_sources()->add_lines("login(token=token)");
  Redactor({"PASSWORD=ubuntu"}).Redact(report);
  EXPECT_THAT(report.SerializeAsString(), Not(HasSubstr("MADEUP")));
  EXPECT_EQ(report.host(), "ubuntu");
  EXPECT_EQ(process.last_seen().file(), "/home/ubuntu/train.py");
  EXPECT_EQ(stacks.sources(0).lines(0), "login(token=token)");
}

}  // namespace
}  // namespace hangdog
