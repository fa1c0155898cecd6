// One rank of three, for what the examples do not show: cases NAME RANK FOLDER_OR_URL
#include <gloo/math.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/tcp/device.h>
#include <hangdog/gloo.h>
#include <hangdog/gloo_store.h>
#include <hangdog/nccl.h>
#include <hangdog/nccl_store.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <future>
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

namespace {

using hangdog::Operation;
using Context = std::shared_ptr<gloo::rendezvous::Context>;

constexpr int kSize = 3;

struct Job {
  Context Connect(hangdog::Group& group, const std::string& name, int place, int size) const {
    const std::string path = folder + "/" + name;
    std::filesystem::create_directories(path);
    auto context = std::make_shared<gloo::rendezvous::Context>(place, size);
    hangdog::ConnectFullMesh(group, *context, std::make_shared<gloo::rendezvous::FileStore>(path),
                             gloo::transport::tcp::CreateDevice("127.0.0.1"));
    return context;
  }
  Context Connect() { return Connect(world, "world", rank, kSize); }

  int rank;
  std::string folder;
  hangdog::Rank world{rank, kSize, folder};
};

void Barrier(hangdog::Group& group, const Context& context,
             hangdog::Site site = hangdog::Site::Here()) {
  gloo::BarrierOptions options(context);
  hangdog::Barrier(group, options, site);
}

// Ends in a mismatch, whose report shows how the calls before it were recorded.
void EveryCollective(Job& job) {
  const Context context = job.Connect();
  std::array<int, kSize> mine = {job.rank, job.rank, job.rank};
  std::array<int, kSize> all{};
  const auto fill = [&](auto options, size_t inputs, size_t outputs) {
    options.setInput(mine.data(), inputs);
    options.setOutput(all.data(), outputs);
    return options;
  };
  gloo::AllgathervOptions allgatherv(context);
  allgatherv.setInput(mine.data(), 1);
  allgatherv.setOutput(all.data(), {1, 1, 1});
  hangdog::Allgatherv(job.world, allgatherv);
  gloo::AlltoallvOptions alltoallv(context);
  alltoallv.setInput(mine.data(), {1, 1, 1});
  alltoallv.setOutput(all.data(), {1, 1, 1});
  hangdog::Alltoallv(job.world, alltoallv);
  auto alltoall = fill(gloo::AlltoallOptions(context), kSize, kSize);
  hangdog::Alltoall(job.world, alltoall);
  auto allgather = fill(gloo::AllgatherOptions(context), 1, kSize);
  hangdog::Allgather(job.world, allgather);
  auto gather = fill(gloo::GatherOptions(context), 1, kSize);
  gather.setRoot(2);
  hangdog::Gather(job.world, gather);
  auto reduce = fill(gloo::ReduceOptions(context), 2, 2);
  reduce.setRoot(1);
  reduce.setReduceFunction(
      static_cast<void (*)(void*, const void*, const void*, size_t)>(gloo::sum<int>));
  hangdog::Reduce(job.world, reduce);
  gloo::ScatterOptions scatter(context);
  scatter.setInputs<int>({mine.data(), mine.data(), mine.data()}, 1);
  scatter.setOutput(all.data(), 1);
  scatter.setRoot(0);
  hangdog::Scatter(job.world, scatter);
  gloo::BroadcastOptions broadcast(context);
  broadcast.setOutput(all.data(), kSize);
  broadcast.setRoot(2);
  if (job.rank == 2) Barrier(job.world, context);
  hangdog::Broadcast(job.world, broadcast);
}

void OppositeOrder(Job& job) {
  const Context world = job.Connect();
  hangdog::Group pair(job.world, "pair", {2, 1});
  const Context of_pair = job.rank == 0 ? nullptr : job.Connect(pair, "pair", 2 - job.rank, 2);
  // These show which thread makes each group's calls.
  if (of_pair) Barrier(pair, of_pair);
  Barrier(job.world, world);
  if (job.rank == 1) Barrier(pair, of_pair);  // The pair first.
  Barrier(job.world, world);
}

void RecvRing(Job& job) {
  const hangdog::Call recv(job.world, {Operation::kRecv, 1, "int32", (job.rank + 1) % kSize});
  pause();
}

void Throw(Job& job) {
  const Context context = job.Connect();
  Barrier(job.world, context);
  if (job.rank == 1) throw std::runtime_error("bad \"batch\"\n\xff\xed\xa0\x80 caf\xc3\xa9");
  Barrier(job.world, context);
}

// The victims catch gloo's error outside a bare guard, and exit with a status of their own.
void Catch(Job& job) {
  const Context context = job.Connect();
  Barrier(job.world, context);
  if (job.rank == 1) return;
  try {
    const hangdog::Call call(job.world, {Operation::kBarrier});
    gloo::BarrierOptions options(context);
    gloo::barrier(options);
  } catch (const gloo::Exception&) {
    std::exit(3);
  }
}

void Expect(Job& job) {
  const Context context = job.Connect();
  if (job.rank == 1) {
    const hangdog::Expect expect("loading", std::chrono::minutes(1));
    sleep(4);
  }
  Barrier(job.world, context);
}

void NcclAbsent(Job& job) {
  ncclComm_t communicator = nullptr;
  const auto load = [] { sleep(600); };
  if (job.rank == 1) load();
  hangdog::NcclCommInitRank(job.world, &communicator, kSize, {}, job.rank);
}

void NcclAbsentAfterGloo(Job& job) {
  const Context context = job.Connect();
  NcclAbsent(job);
}

// gloo's newer signature, which Debian's gloo does not have.
struct NewerContext {
  // NOLINTNEXTLINE(readability-identifier-naming)
  void connectFullMesh(std::shared_ptr<gloo::rendezvous::Store> store, int& device);
};
static_assert(std::is_void_v<decltype(hangdog::gloo_internal::Connect(
                  std::declval<NewerContext&>(), std::shared_ptr<gloo::rendezvous::Store>(),
                  std::declval<int&>()))>);

void BadArguments(Job& job) {
  const hangdog::Rank beyond(kSize, kSize, "");
  const hangdog::Rank second(0, 1, "");
  hangdog::Group twice(job.world, "twice", {0, 0});
  const hangdog::Call call(twice, {Operation::kBarrier});
  std::cout << beyond.watched() << second.watched() << twice.watched() << job.world.watched();
  Barrier(job.world, job.Connect());
}

void Require(bool fact, hangdog::Site site = hangdog::Site::Here()) {
  if (!fact) throw std::logic_error("wrong at line " + std::to_string(site.line));
}

template <typename Error, typename Body>
void RequireError(std::string_view words, Body body, hangdog::Site site = hangdog::Site::Here()) {
  std::string message;
  try {
    body();
  } catch (const Error& error) {
    message = error.what();
  }
  Require(message.find(words) != std::string::npos, site);
}

void StoreCalls(Job& job) {
  using hangdog::Store;
  using hangdog::StoreError;
  const Store store = Store::Join(job.folder, Store::kAnyRank, kSize);
  job.world.MarkConnected();
  Require(store.world_size() == kSize && store.url() == job.folder);
  const std::string own = std::to_string(store.rank());
  const std::string binary("a\0\xff", 3);
  auto waiter = std::async(std::launch::async, [&] { return store.Get(own); });
  Require(store.CompareSet(own, "", binary) == binary && waiter.get() == binary);
  store.Append(own, std::string(1 << 20, 'x'));
  Require(store.CompareSet(own, binary, "").size() == 3 + (1 << 20));
  store.Wait({"0", "1", "2"});
  store.Set("gone " + own, "");
  Require(store.Remove("gone " + own) && !store.Check({"0", "gone " + own}));
  Require(store.Add("sum " + own, -5) == -5 && store.CountKeys() >= 4);
  Require(!Store(job.folder).Check({"0"}));

  const Store brief = store.WithTimeout(std::chrono::milliseconds(50));
  RequireError<StoreError>("'late'", [&] { brief.Get("late"); });
  RequireError<gloo::IoException>("late", [&] { hangdog::GlooStore(brief).get("late"); });
  RequireError<StoreError>("whole number", [&] { store.Add(own, 1); });
  RequireError<StoreError>("count from 0", [&] { Store::Join(job.folder, kSize, kSize); });
  RequireError<StoreError>("HOST:PORT/JOB", [] { return Store("tcp://127.0.0.1:1"); });
  RequireError<StoreError>("HOST:PORT", [] { return Store("hangdog://127.0.0.1:99999/job"); });
  RequireError<StoreError>("HANGDOG_JOB", [] { return Store("hangdog://127.0.0.1:1"); });
  Require(Store("hangdog://[::1]/a%20b%3F").url() == "hangdog://[::1]:29600/a b%3F");
  std::cout << "rank " + own + "\n";
}

void StoreAfterClosing(Job& job) {
  job.world.MarkConnected();
  const hangdog::Store store(job.folder);
  const std::string own = std::to_string(job.rank);
  auto waiter = std::async(std::launch::async, [&] { return store.Get("go " + own); });
  RequireError<hangdog::StoreError>(
      "'late'", [&] { store.WithTimeout(std::chrono::milliseconds(300)).Get("late"); });
  for (int number = 3; number < 1024; ++number) close(number);
  std::array<std::array<int, 2>, 20> pairs{};
  for (auto& pair : pairs) Require(socketpair(AF_UNIX, SOCK_STREAM, 0, pair.data()) == 0);
  store.Set("go " + own, "now");
  Require(waiter.get() == "now");
  for (const auto& [near, far] : pairs) {
    char byte = 0;
    Require(recv(near, &byte, 1, MSG_DONTWAIT) < 0 && recv(far, &byte, 1, MSG_DONTWAIT) < 0);
    Require(send(near, "x", 1, 0) == 1 && recv(far, &byte, 1, MSG_DONTWAIT) == 1);
  }
  std::cout << "rank " + own + "\n";
}

void NcclId(Job& job) {
  const auto store = hangdog::Store::Join(job.world, job.folder, job.rank, kSize);
  ncclUniqueId id{};
  const ncclResult_t result = hangdog::NcclShareUniqueId(store, "world", job.rank, &id);
  pid_t maker = 0;
  std::memcpy(&maker, id.internal + sizeof id.internal - sizeof maker, sizeof maker);
  std::cout << "result " + std::to_string(result) + " maker " + std::to_string(maker) + "\n";
}

void NcclRootAbsent(Job& job) {
  const auto store = hangdog::Store::Join(job.world, job.folder, job.rank, kSize);
  ncclComm_t communicator = nullptr;
  if (job.rank == 0) sleep(601);
  hangdog::NcclCommInitRank(job.world, &communicator, kSize, store, "world", job.rank);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::map<std::string, void (*)(Job&)> cases = {
      {"every_collective", EveryCollective},
      {"opposite_order", OppositeOrder},
      {"recv_ring", RecvRing},
      {"throw", Throw},
      {"catch", Catch},
      {"expect", Expect},
      {"nccl_absent", NcclAbsent},
      {"nccl_absent_after_gloo", NcclAbsentAfterGloo},
      {"store_calls", StoreCalls},
      {"store_after_closing", StoreAfterClosing},
      {"nccl_id", NcclId},
      {"nccl_root_absent", NcclRootAbsent},
      {"bad_arguments", BadArguments}};
  Job job{std::stoi(argv[2]), argv[3]};
  cases.at(argv[1])(job);
}
