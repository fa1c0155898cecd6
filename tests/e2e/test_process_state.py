"""A program's signal handlers, descriptors and threads are its own."""

import os
import signal
import textwrap

import pytest

from harness import PYTHON, SOON

# libc's getpid stands in for another runtime's handler.
HANDLERS = """
import ctypes, os, signal
libc = ctypes.CDLL(None)
libc.signal.argtypes = [ctypes.c_int, ctypes.c_void_p]
ctypes.pythonapi.PyOS_getsig.restype = ctypes.c_void_p
theirs = ctypes.cast(libc.getpid, ctypes.c_void_p).value
numbers = [signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT,
           *range(signal.SIGRTMAX - 5, signal.SIGRTMAX + 1)]
def take():
    for number in numbers:
        libc.signal(number, theirs)
def check():
    assert [ctypes.pythonapi.PyOS_getsig(number) for number in numbers] == [theirs] * len(numbers)
"""


@pytest.mark.every_torch
@pytest.mark.parametrize("order", ["take(); import torch", "import torch; take()"])
def test_another_runtimes_handlers_stay_in_front(watch, script, order):
    source = f"""
        {order}
        import faulthandler, torch.distributed as dist
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        check()
        dist.destroy_process_group()
        faulthandler.disable()
        if os.fork() == 0:
            check()
            os._exit(0)
        assert os.wait()[1] == 0
        check()
        # C's exit handlers run after the interpreter has gone.
        for number in numbers:
            libc.__cxa_atexit(libc["raise"], ctypes.c_void_p(number), None)
    """
    watch(PYTHON, script(HANDLERS + textwrap.dedent(source))).assert_healthy()


def test_a_worker_keeps_the_handlers_that_torch_has_left_it(watch, script):
    source = """
        take()
        import torch
        def collate(_):
            return [ctypes.pythonapi.PyOS_getsig(n) for n in (signal.SIGILL, signal.SIGABRT)]
        options = dict(collate_fn=collate, num_workers=1, multiprocessing_context="fork")
        assert list(torch.utils.data.DataLoader([1], **options)) == [[theirs, theirs]]
    """
    assert watch(PYTHON, script(HANDLERS + textwrap.dedent(source))).wait() == 0


@pytest.mark.parametrize(
    ("fault", "number"), [("ctypes.string_at(1)", signal.SIGSEGV), ("os.abort()", signal.SIGABRT)]
)
def test_a_crash_after_the_program_has_closed_every_descriptor(train, fault, number):
    job = train(f"""
        import ctypes
        def worker(rank):
            if rank == 1:
                os.closerange(3, os.sysconf("SC_OPEN_MAX"))
                files = [open("own", "a") for _ in range(64)]
                {fault}
            dist.init_process_group("gloo", rank=rank, world_size=2)
        launch(worker, init=None)
    """)
    assert number.name in job.verdict("rank_crashed", [1], at=fault)["summary"]
    assert (job.folder / "own").read_text() == ""


def test_a_worker_keeps_the_files_that_took_closed_descriptors(train):
    job = train("""
        os.closerange(3, 1024)
        files = [open("train.py", "rb") for _ in range(16)]
        def collate(_):
            return {os.pread(file.fileno(), 6, 0) for file in files}
        loader = DataLoader([1], collate_fn=collate, num_workers=1, multiprocessing_context="fork")
        assert list(loader) == [{b"import"}]
    """)
    assert job.wait() == 0


FORK = """
    import warnings
    def fork():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            if os.fork() == 0:
                os._exit(0)
        os.wait()
        say("warnings:", len(caught))
"""


def test_a_fork_outside_a_group_gets_no_warning_of_threads(train):
    source = """
    def worker(rank):
        fork()
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        dist.barrier()
        dist.destroy_process_group()
        fork()
        time.sleep(3)
        dist.init_process_group("gloo", rank=rank, world_size=2)
        time.sleep(600) if rank == 1 else dist.barrier()
    launch(worker, init=None)
    """
    env = {"OMP_NUM_THREADS": "1", "HANGDOG_PY_SPY": "/bin/false"}
    job = train(FORK + source, flags=SOON, env=env)
    incident = job.verdict("rank_stuck", [1], at="time.sleep(600)")
    assert {process["source"] for process in incident["processes"]} == {"own_dump"}
    assert job.stdout == "warnings: 0\n" * 4


@pytest.mark.parametrize("env", [{}, {"HANGDOG_PY_SPY": "/bin/false"}])
def test_a_script_in_a_folder_whose_name_is_not_utf8(watch, torch_script, tmp_path, env):
    path = torch_script("""
        def worker(rank):
            dist.barrier() if rank == 1 else dist.all_reduce(torch.ones(1))
        launch(worker, 3)
    """)
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    job = watch(PYTHON, path.rename(folder / path.name), env={"PYTHONPATH": str(tmp_path), **env})
    incident = job.verdict("mismatch", [1])
    assert incident["locations"][0]["file"].endswith("/caf?/train.py")
    for process in incident["processes"]:
        assert "worker" in [frame["function"] for frame in process["threads"][0]["frames"]]
    assert "if rank == 1 else" in (job.reports / "incident-001.json").read_text()


@pytest.mark.jvm
@pytest.mark.parametrize(
    "order", ["jpype.startJVM(); import torch", "import torch; jpype.startJVM()"]
)
def test_a_jvm_runs_to_its_end(watch, script, order):
    job = watch(
        PYTHON,
        script(f"""
            import jpype
            def use_java():
                try:
                    # A JVM finds a null pointer by its SIGSEGV.
                    jpype.JClass("java.util.ArrayList")().addAll(None)
                except jpype.JClass("java.lang.NullPointerException"):
                    print("caught")
            {order}
            import torch.distributed as dist
            use_java()
            dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
            use_java()
            dist.destroy_process_group()
            use_java()
        """),
    )
    job.assert_healthy()
    assert job.stdout == "caught\n" * 3


@pytest.mark.jvm
def test_a_later_jvm_reports_a_real_crash_as_it_would_alone(start, watch, script):
    path = script("""
        import ctypes, jpype, torch
        jpype.startJVM("-XX:-CreateCoredumpOnCrash")
        ctypes.string_at(1)
    """)
    plain, watched = start(PYTHON, path), watch(PYTHON, path)
    assert watched.wait() == plain.wait()
    assert "Java Runtime Environment" in watched.stdout
