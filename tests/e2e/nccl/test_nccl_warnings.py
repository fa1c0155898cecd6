"""What is reported on NCCL and ends no job: suspicions, and hangs that the job can recover from."""

import re

import pytest

from harness import text_of

pytestmark = pytest.mark.nccl
script = pytest.mark.script


def attachment(incident, title):
    (found,) = (each for each in incident["attachments"] if title in each["title"])
    return found


@script("""
    def worker(rank, ones):
        if rank == 1:
            time.sleep(HOLD + 3)
        whole = floats(12)
        dist.all_gather_into_tensor(whole, floats(4))
        whole[0].item()
    run(worker, 3)
""")
def test_a_rank_that_never_queued_is_blamed_and_not_those_that_spin(training):
    incident = training.warning("rank_stuck", [1], at="time.sleep")
    assert "ranks 0, 2 have waited" in incident["summary"]
    assert "all_gather" in incident["summary"]
    # The new backend counts from 0.
    record = attachment(incident, "recorder on rank 0")["text"]
    assert re.search("enqueued #(2, last completed #1|1, last completed #0)", record)
    assert attachment(incident, "RAS")
    assert "GPU 0" in attachment(incident, "NVML")["text"]


@script("""
    def worker(rank, ones):
        keep_gpu_busy(rank * (HOLD + 5))
        dist.all_reduce(ones)
        ones[0].item()
    run(worker)
""")
def test_all_have_queued_and_one_gpu_has_not_got_there(training):
    incident = training.warning("collective_stalled", [], at="dist.all_reduce")
    assert "all_reduce" in incident["summary"]
    assert incident["limits"] == []


@script("""
    def worker(rank, ones):
        (dist.recv if rank else dist.send)(ones, 1 - rank)
        steps()
        keep_gpu_busy(rank * (HOLD + 5))
        dist.all_reduce(ones)
        ones[0].item()
    run(worker, eager=True)
""")
def test_completion_is_still_seen_after_a_send(training):
    training.warning("collective_stalled", [], at="dist.all_reduce")


@script("""
    os.environ["TORCH_NCCL_BLOCKING_WAIT"] = "1"
    def worker(rank, ones):
        time.sleep(rank * (HOLD + 3))
        dist.all_reduce(ones)
    run(worker)
""")
def test_the_verdict_says_when_completion_cannot_be_seen(training):
    (limit,) = training.warning("rank_stuck", [1], at="time.sleep")["limits"]
    assert "TORCH_NCCL_BLOCKING_WAIT" in limit


@script("""
    def worker(rank, ones):
        dist.all_reduce(ones, dist.ReduceOp.MAX if rank == 2 else dist.ReduceOp.SUM)
        steps()
        time.sleep(HOLD)
    run(worker, 3)
""")
def test_a_mismatch_that_completes(training):
    assert "corrupt" in text_of(training.warning("mismatch", [2], at="ReduceOp.MAX"))


@pytest.mark.stand_in
@script("""
    import ctypes
    def worker(rank, ones):
        queries = ctypes.CDLL(None).fake_cuda_queries_from_python
        time.sleep(rank * (HOLD + 3))
        dist.all_reduce(ones)
        dist.all_reduce(ones, async_op=True).wait()
        # The new backend makes queries of its own in each call.
        before = queries()
        torch.cuda.synchronize()
        assert queries() == before
        torch.cuda.current_stream().query()
        assert queries() == before + 1
    run(worker)
""")
def test_neither_watching_nor_a_report_queries_the_gpu(training):
    training.warning("rank_stuck", [1])


@script("""
    def worker(rank, ones):
        before = torch.cuda.memory_allocated()
        dist.all_reduce(floats(1 << 18))
        dist.all_reduce(floats(1 << 18), async_op=True).wait()
        torch.cuda.synchronize()
        # torch may keep a finished call's tensors until it makes the next.
        for _ in range(HOLD):
            time.sleep(0.5)
            dist.all_reduce(ones)
        assert torch.cuda.memory_allocated() == before
    run(worker)
""")
def test_no_tensor_is_kept_alive(training):
    training.assert_finished()


def way_out(name, setting="", options="", earlier="pass", marks=()):
    return pytest.param(setting, options, earlier, id=name, marks=marks)


@pytest.mark.parametrize(
    ("setting", "options", "earlier"),
    [
        way_out("no_handling", "TORCH_NCCL_ASYNC_ERROR_HANDLING='0'"),
        way_out("abort_only", "TORCH_NCCL_ASYNC_ERROR_HANDLING='2'"),
        way_out("non_blocking", "TORCH_NCCL_USE_COMM_NONBLOCKING='1'"),
        way_out("short_timeout", options="timeout=datetime.timedelta(seconds=50)"),
        way_out("timeout_set_later", earlier="set_timeout(datetime.timedelta(seconds=50))"),
        way_out("two_threads", earlier="on_a_thread(lambda: (use_gpu(rank, 2), steps(1)))"),
        way_out("has_aborted", earlier="abort_another_group()"),
        way_out("has_shrunk", earlier="shrink_without_rank_one(rank)"),
    ],
)
@script("""
    from torch.distributed.distributed_c10d import _abort_process_group as abort
    set_timeout = getattr(dist, "set_timeout", None) or dist.distributed_c10d._set_pg_timeout
    os.environ.update({setting})
    def on_a_thread(calls):
        thread = threading.Thread(target=calls)
        thread.start()
        thread.join()
    def abort_another_group():
        (group,) = connected_groups(1)
        dist.barrier()
        abort(group)
    def shrink_without_rank_one(rank):
        (group,) = connected_groups(1)
        dist.barrier()
        dist.destroy_process_group(group) if rank else dist.shrink_group([1], group)
    def worker(rank, ones):
        {earlier}
        rescue = threading.Timer(HOLD + 2, abort)
        dist.all_reduce(floats(4 + rank))
        rescue.start()
        torch.cuda.synchronize()
        rescue.join()
    run(worker, eager=True, {options})
""")
def test_a_hang_is_no_proof_in_a_job_that_can_recover_or_has_no_sure_order(
    training, setting, options, earlier
):
    training.warning("mismatch", [])


@pytest.mark.stand_in
@script("""
    from torch.distributed.distributed_c10d import _abort_process_group as abort
    def worker(rank, ones):
        if rank == 1:
            os._exit(0)
        try:
            dist.all_reduce(ones, async_op=True).wait(datetime.timedelta(seconds=HOLD))
        except RuntimeError:
            abort()
            os._exit(0)
    run(worker, eager=True)
""")
def test_a_wait_with_a_short_timeout_is_left_to_fire(training):
    """Over sockets the call fails first, and torch then hangs in the abort."""
    assert [each["summary"] for each in training.incidents if each["severity"] == "fatal"] == []
    assert training.status == 0


@script("""
    def worker(rank, ones):
        if rank == 2:
            os._exit(0)
        dist.shrink_group([2])
        steps()
        held(lambda: dist.all_reduce(ones))
    run(worker, 3, eager=True)
""")
def test_a_job_shrinks_and_trains_on_when_a_rank_has_left(training):
    training.assert_finished(["collective_stalled"])


@script("""
    from torch.distributed.distributed_c10d import _abort_process_group as abort
    def worker(rank, ones):
        if rank == 0:
            dist.all_reduce(ones, async_op=True)
        abort()
        store = dist.FileStore("store", 2)
        dist.init_process_group("nccl", store=store, rank=rank, world_size=2, device_id=ones.device)
        steps()
        held(lambda: dist.all_reduce(floats()))
    run(worker, eager=True)
""")
def test_a_job_aborts_an_unmatched_call_and_meets_again(training):
    training.assert_finished(["collective_stalled"])


@pytest.mark.torch_at_least("2.15")
@script("""
    def worker(rank, ones):
        store = dist.FileStore("store", 3)
        for uuid, members in ((1, ["0", "1", "2"]), (2, ["1", "0"])):
            if str(rank) not in members:
                os._exit(0)
            store.set(f"{uuid}/{rank}", dist._get_reconfigure_handle())
            handles = [store.get(f"{uuid}/{member}").decode() for member in members]
            dist._reconfigure(uuid=uuid, handles=handles).wait()
            dist.all_reduce(ones)
            torch.cuda.synchronize()
        held(lambda: dist.all_reduce(ones))
    run(worker, 3, connected=False, enable_reconfigure=True)
""")
def test_a_job_reconfigures_its_group_without_a_rank(training):
    training.assert_finished(["collective_stalled"])
