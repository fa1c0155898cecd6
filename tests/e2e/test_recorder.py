"""The adapter's native part, which runs on every collective: it must never harm a rank."""

import shutil

import pytest

from harness import HANGDOG, PYTHON, WITH_PACKAGE


@pytest.mark.every_torch
def test_calls_may_be_retired_by_another_thread_at_any_moment(train):
    job = train("""
        from hangdog._adapter import recorder
        def worker(rank):
            sys.setswitchinterval(1e-6)
            done = threading.Event()
            def as_the_watcher():
                while not done.is_set():
                    recorder.retire_all()
            thread = threading.Thread(target=as_the_watcher)
            thread.start()
            for _ in range(40):
                works = [dist.all_reduce(torch.ones(1), async_op=True) for _ in range(20)]
                for work in reversed(works):
                    work.wait()
            done.set()
            thread.join()
            dist.barrier() if rank == 1 else dist.all_reduce(torch.ones(1))
        launch(worker, 3)
    """)
    assert "#801" in job.verdict("mismatch", [1])["summary"]
    assert "no longer watched" not in job.stderr


def test_python_cannot_write_the_recorders_state(start, script):
    path = script("""
        import operator
        from hangdog._adapter import capabilities, recorder
        group = recorder.new_group((0, 1), *capabilities.of_config("gloo"))
        for wrong in (
            lambda: setattr(group, "issued", 1),
            lambda: operator.setitem(recorder.pending, 1, None),
            lambda: recorder.retire(group),
            lambda: recorder.retire(),
            lambda: recorder.find_user(7),
            lambda: recorder.new_group([0], group.backend, None),
            lambda: recorder.end_inferred_wait("main", False),
        ):
            try:
                print(wrong())
            except (AttributeError, SystemError, TypeError):
                print("refused")
    """)
    job = start(PYTHON, path, env=WITH_PACKAGE)
    assert (job.wait(), job.stdout) == (0, "refused\n" * 7)


@pytest.mark.every_torch
@pytest.mark.smoke
def test_no_object_is_kept_or_freed_too_often(train):
    job = train("""
        import datetime, gc, weakref
        os.environ["TORCH_FR_BUFFER_SIZE"] = "0"  # It keeps the code of the last 2,000 calls.
        def worker(rank):
            model, tensor = ddp_model(), torch.ones(4)
            def step():
                model(torch.ones(2, 8)).sum().backward()
                dist.all_reduce(tensor, dist.ReduceOp.MAX)
                dist.group.WORLD.allreduce([tensor]).wait()
                dist.broadcast(tensor, 1, async_op=True).wait(timeout=datetime.timedelta(hours=1))
                dist.all_gather([torch.ones(4), torch.ones(4)], tensor)
                dist.send(tensor, 1) if rank == 0 else dist.recv(tensor)
                try:
                    dist.group.WORLD.allreduce("no tensors", 1, 2)
                except TypeError:
                    dist.barrier()
            def counts(steps):
                for _ in range(steps):
                    step()
                gc.collect()
                shared = (None, True, tensor, torch.float32, step.__code__)
                return [sys.getallocatedblocks(), *map(sys.getrefcount, shared)]
            before, after = counts(20), counts(300)
            # A leak is a block a step or more. The interpreter's own caches can take 150 in all.
            assert after[0] - before[0] < 220, (before, after)
            assert all(abs(a - b) < 100 for a, b in zip(before[1:], after[1:])), (before, after)

            passing = torch.ones(4)
            dist.all_reduce(passing)
            passing = weakref.ref(passing)
            while passing() is not None:
                time.sleep(0.01)
        launch(worker)
    """)
    job.assert_healthy()


@pytest.mark.every_torch
def test_torchs_errors_come_through_unchanged(start, watch, torch_script):
    script = torch_script("""
        import traceback
        def worker(rank):
            tensor = torch.ones(1)
            work = dist.all_reduce(tensor, async_op=True)
            for wrong in (
                lambda: work.wait("soon"),
                lambda: work.wait(1, 2),
                lambda: work.wait(unknown=1),
                lambda: type(work).wait(),
                lambda: type(work).wait(7),
                lambda: dist.group.WORLD.allreduce([], dist.AllreduceOptions()),
                lambda: dist.group.WORLD.allreduce([[[[[[7]]]]]], None),
                lambda: dist.group.WORLD.send([tensor], 2**70, 0),
            ):
                try:
                    wrong()
                except Exception as error:
                    # Before 3.11, a wrapper in Python cannot keep its frame out.
                    places = traceback.extract_tb(error.__traceback__)[:2]
                    say(type(error), str(error).splitlines()[0], [place.name for place in places])
            say(work.wait(), type(work).wait.__name__, type(work).wait.__doc__)
        launch(worker, 1)
    """)
    plain, watched = start(PYTHON, script), watch(PYTHON, script)
    assert plain.wait() == 0
    watched.assert_healthy()
    assert plain.stdout.count("Error") >= 8
    assert watched.stdout == plain.stdout


@pytest.mark.torch_at_least("2.4")
@pytest.mark.every_torch
def test_the_reduce_op_is_that_of_the_options_that_are_passed(train):
    job = train("""
        def worker(rank):
            def reduce(options):
                dist.group.WORLD.allreduce([torch.ones(1)], options).wait()
            used, unused = dist.AllreduceOptions(), dist.AllreduceOptions()
            unused.reduceOp = dist.ReduceOp.MIN if rank == 0 else dist.ReduceOp.SUM
            reduce(used)
            used.reduceOp = dist.ReduceOp.MAX if rank == 1 else dist.ReduceOp.PRODUCT
            used.reduceOp = dist.ReduceOp(dist.ReduceOp.MIN)
            reduce(used)
            used.reduceOp = dist.ReduceOp.MAX if rank == 2 else dist.ReduceOp.SUM
            reduce(used)
            time.sleep(600)
        launch(worker, 3)
    """)
    assert "#3" in job.verdict("mismatch", [2])["summary"]


def test_a_collective_in_a_forked_worker_is_told_of(train):
    job = train("""
        def collate(batch):
            dist.all_reduce(torch.ones(1))
        def worker(rank):
            list(DataLoader([1], collate_fn=collate, num_workers=1, multiprocessing_context="fork"))
        launch(worker, 1)
    """)
    job.wait_for_output("a forked DataLoader worker made a collective call")


def test_a_job_runs_unwatched_if_the_library_cannot_be_loaded(watch, torch_script, tmp_path):
    package = shutil.copytree(HANGDOG.parents[1], tmp_path / "copy/hangdog")
    (package / "lib/libhangdog_recorder.so").write_bytes(b"damaged")
    job = watch(
        PYTHON, torch_script("launch(lambda _: dist.barrier())"), hangdog=package / "bin/hangdog"
    )
    assert job.wait() == 0
    assert job.stdout == "done\n"
    assert job.stderr.count("runs unwatched") == 1


def test_expect_and_spawn_work_if_the_library_cannot_be_loaded(start, torch_script, tmp_path):
    package = shutil.copytree(HANGDOG.parents[1], tmp_path / "hangdog")
    (package / "lib/libhangdog_recorder.so").write_bytes(b"damaged")
    path = torch_script("""
        import hangdog
        with hangdog.expect("start", "1m"):
            hangdog.spawn(say, start_method="fork")
    """)
    job = start(PYTHON, path)
    assert job.wait() == 0
    assert job.stdout == "0\n"
    assert job.stderr.count("runs unwatched") == 1


def test_a_subinterpreter_leaves_its_rank_watched(train):
    job = train("""
        import _interpreters
        def worker(rank):
            os.environ["RANK"] = str(rank)
            interpreter = _interpreters.create()
            assert _interpreters.exec(interpreter, "import sitecustomize") is None
            _interpreters.destroy(interpreter)
            dist.all_reduce(torch.ones(4)) if rank else dist.barrier()
        launch(worker, 3)
    """)
    job.verdict("mismatch", [0])
    assert "unwatched" not in job.stderr
