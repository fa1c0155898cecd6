"""The store that keeps its keys on a coordinator, as a torch Store."""

import os
import signal

import pytest

from harness import HANGDOG, PYTHON, WITH_PACKAGE, read_proc, state_of

PRELUDE = """
    import hangdog
    from datetime import timedelta
    URL = sys.argv[1]
    def error_of(call, *args, **kwargs):
        try:
            call(*args, **kwargs)
        except Exception as error:
            return error
        raise AssertionError(f"{call}{args} did not fail")
"""


@pytest.fixture
def coordinator(serve):
    return serve()


@pytest.fixture
def use_store(start, torch_script, coordinator):
    """use_store(source) runs it with no `hangdog run`, and with URL and hangdog at hand."""

    def run(source, *wrapper, options=()):
        command = (*wrapper, PYTHON, *options, torch_script(PRELUDE + source))
        return start(*command, coordinator.url("job"), env=WITH_PACKAGE)

    return run


def relays_of(job):
    return [pid for pid in job.pids() if read_proc(pid, "cmdline").endswith(b"\0relay\0")]


@pytest.mark.quick
def test_importing_hangdog_loads_next_to_nothing(start):
    code = "import sys; a = set(sys.modules); import hangdog; print(*set(sys.modules) - a)"
    job = start(PYTHON, "-c", code, env=WITH_PACKAGE)
    assert job.wait() == 0
    loaded = set(job.stdout.split()) - {"__future__"}
    assert loaded == {"hangdog", "hangdog._imports", "hangdog._rendezvous"}


@pytest.mark.every_torch
@pytest.mark.smoke
def test_it_agrees_with_torchs_own_store(use_store):
    source = """
    import gc, random
    dist._test_python_store(hangdog.Store(URL + "-of-torch"))

    def outcome(store, verb, args):
        try:
            result = getattr(store, verb)(*args)
        except getattr(dist, "QueueEmptyError", ()) as error:
            return type(error)
        return sorted(result) if verb == "list_keys" else result

    def random_call(chance, present, is_direct):
        key, other = chance.sample(["a", "b", "c/d", "", "é", "n" * 300], 2)
        counter = chance.choice(["x", "y"])
        value, second = (chance.choice([b"", b"1", "é", b"\\0\\xff", "v" * 70000]) for _ in "12")
        there = chance.sample(sorted(present), min(len(present), 2))
        return chance.choice([
            ("set", key, value), ("set", counter, str(chance.randint(-9, 9))),
            ("add", counter, chance.randint(-2**40, 2**40)), ("append", key, value),
            ("compare_set", key, value, second), ("delete_key", chance.choice([key, counter])),
            ("multi_set", [key, other], [value, second]), ("check", [key, other]), ("num_keys",),
            *([("queue_push", key, value), ("queue_len", key), ("queue_pop", key, False),
               ("list_keys",)] if is_direct else []),
            *([("get", there[0]), ("multi_get", there), ("wait", there)] if there else []),
        ])

    def compare(ours, theirs, seed):
        chance, present, verbs = random.Random(seed), set(), set()
        extra_keys = theirs.num_keys() - ours.num_keys()
        extra_names = set(theirs.list_keys()) if hasattr(theirs, "list_keys") else set()
        for _ in range(400):
            verb, *args = random_call(chance, present, isinstance(ours, hangdog.Store))
            if not hasattr(theirs, verb):
                continue
            mine, expected = outcome(ours, verb, args), outcome(theirs, verb, args)
            if verb == "num_keys":
                expected -= extra_keys
            if verb == "list_keys":
                expected = [key for key in expected if key not in extra_names]
            assert (type(mine), mine) == (type(expected), expected), (verb, args)
            verbs.add(verb)
            if verb == "delete_key":
                present.discard(args[0])
            elif verb in ("set", "add", "append", "multi_set"):
                present.update(args[0] if verb == "multi_set" else args[:1])
        assert len(verbs) >= 7

    def tcp():
        return dist.TCPStore("127.0.0.1", free_port(), 1, True, timedelta(seconds=60))

    compare(hangdog.Store(URL), tcp(), seed=1)
    # A PrefixStore makes the calls from C++, and holds no reference that Python knows of.
    prefixed = dist.PrefixStore("p", hangdog.Store(URL + "-from-c++"))
    gc.collect()
    compare(prefixed, dist.PrefixStore("p", tcp()), seed=2)
    """
    job = use_store(source)
    assert job.wait() == 0
    job.assert_nothing_left()


@pytest.mark.every_torch
@pytest.mark.torch_at_least("2.8")
def test_its_errors_and_waits_on_queues_agree_with_torchs_own_store(use_store):
    source = """
    from concurrent.futures import ThreadPoolExecutor
    def behaviour(store):
        with ThreadPoolExecutor() as pool:
            popped = pool.submit(store.clone().queue_pop, "jobs")
            seen = pool.submit(store.clone().wait, ["results"])
            store.queue_push("jobs", "one")
            store.queue_push("results", popped.result())
            seen.result()
        store.set_timeout(timedelta(milliseconds=100))
        errors = [
            error_of(store.get, "never"),
            error_of(store.wait, ["never"]),
            error_of(store.multi_get, ["never"]),
            error_of(store.queue_pop, "jobs"),
            error_of(store.queue_pop, "jobs", block=False),
            error_of(store.multi_set, ["a", "b"], ["1"]),
        ]
        return popped.result(), [(type(e), "timeout" in str(e), "empty" in str(e)) for e in errors]
    ours = behaviour(hangdog.Store(URL))
    theirs = behaviour(dist.TCPStore("127.0.0.1", free_port(), 1, True, timedelta(seconds=60)))
    assert ours == theirs, (ours, theirs)
    """
    assert use_store(source).wait() == 0


def test_descriptors_that_the_program_has_closed_and_reused_are_left_alone(
    start, script, coordinator
):
    source = """
    import gc, os, socket, sys
    from hangdog._rendezvous import channel
    calls = channel.Channel(sys.argv[1], "job")
    pairs = []
    def assert_untouched():
        gc.collect()
        for number, (near, far) in enumerate(pairs):
            near.send(b"%d" % number)
            assert far.recv(99, socket.MSG_DONTWAIT) == b"%d" % number
            far.send(b"back")
            assert near.recv(99, socket.MSG_DONTWAIT) == b"back"
    for turn, step in enumerate(["call", "fork", "exit"], 1):
        assert calls.call("add", "n", 1, timeout=60) == [b"%d" % turn]
        for pair in pairs:
            pair[0].close(), pair[1].close()
        os.closerange(3, 1024)
        pairs = [socket.socketpair() for _ in range(30)]
        if step == "call":
            calls.call("check", "n", timeout=60)
        elif step == "exit":
            channel._leave()
        elif (child := os.fork()) == 0:
            assert_untouched()
            os._exit(0)
        else:
            assert os.waitpid(child, 0)[1] == 0
        assert_untouched()
    """
    job = start(PYTHON, script(source), coordinator.address, env=WITH_PACKAGE)
    assert (job.wait(), job.stderr) == (0, "")
    job.assert_nothing_left()


def test_timeouts_clones_and_bad_arguments(use_store):
    source = """
    import gc
    store = hangdog.Store(URL, timeout=timedelta(seconds=60))
    brief = store.clone()
    brief.set_timeout(timedelta(milliseconds=50))
    for error in (
        error_of(brief.get, "late"),
        error_of(store.wait, ["late"], timedelta(milliseconds=50)),
        error_of(dist.PrefixStore("p", brief).get, "late"),
    ):
        assert type(error) is dist.DistStoreError and "late'" in str(error), error
    store.set("late", "now")
    assert (brief.get("late"), store.list_keys()) == (b"now", ["late"])
    assert store.timeout == timedelta(seconds=60)
    assert (store.multi_get([]), store.check([]), store.wait([])) == ([], True, None)
    of_cpp = dist.PrefixStore("p", store).clone()
    gc.collect()
    assert of_cpp.add("n", 2) == 2
    store.barrier("alone", 1)

    for kind, words, call, *args in [
        (dist.DistStoreError, "whole number", store.add, "late", 1),
        (dist.DistStoreError, "too large", store.add, "n", 2**70),
        (dist.DistStoreError, "8 MB", store.set, "big", bytes(9 << 20)),
        (dist.DistStoreError, "in parts", store.set, "big", bytes(33 << 20)),
        (TypeError, "str or bytes", store.set, "n", 1),
        (TypeError, "['late']", store.wait, "late"),
        (TypeError, "timedelta", hangdog.Store, URL, 5),
        (dist.DistStoreError, "2 keys for 1", store.multi_set, ["a", "b"], ["1"]),
        (ValueError, "hangdog://HOST:PORT/JOB", hangdog.Store, "tcp://127.0.0.1:1"),
        (ValueError, "HANGDOG_COORDINATOR", hangdog.Store, "hangdog:///job"),
        (ValueError, "HANGDOG_JOB", hangdog.Store, "hangdog://127.0.0.1:1"),
        (ValueError, "HOST:PORT", hangdog.Store, "hangdog://127.0.0.1:99999/job"),
        (ValueError, "HANGDOG_TOKEN_FILE", hangdog.Store, "hangdog://me:secret@127.0.0.1/job"),
        (ValueError, "'rank' is no option", hangdog.Store, URL + "?rank=0"),
    ]:
        error = error_of(call, *args)
        assert type(error) is kind and words in str(error), (words, error)
    store.set("big", bytes(8 << 20))
    assert store.get("big") == bytes(8 << 20)
    """
    assert use_store(source).wait() == 0


@pytest.mark.sanitized
def test_threads_and_forks_share_one_relay_and_leave_cleanly(use_store):
    source = """
    from concurrent.futures import ThreadPoolExecutor
    store = hangdog.Store(URL)
    def count(_=None):
        return [store.add("n", 1) for _ in range(20)]
    with ThreadPoolExecutor(21) as pool:
        waiter = pool.submit(store.get, "end")
        sums = [n for part in pool.map(count, range(20)) for n in part]
        assert sorted(sums) == list(range(1, 401))
        children = [mp.get_context("fork").Process(target=count) for _ in range(3)]
        for child in children:
            child.start()
        count()
        for child in children:
            child.join()
        store.set("end", store.get("n"))
        assert waiter.result() == b"480"
    files = len(os.listdir("/proc/self/fd"))
    for number in range(50):
        hangdog.Store(f"{URL}-{number}").set("key", "value")
    assert len(os.listdir("/proc/self/fd")) <= files
    say("ready")
    store.get("go")
    """
    job = use_store(source, options=["-Walways::ResourceWarning"])
    job.wait_for_output("ready")
    assert len(relays_of(job)) == 1
    # Its exit must not wait for a thread that waits for a key.
    setter = use_store("""
    store = hangdog.Store(URL)
    threading.Thread(target=store.get, args=["never"], daemon=True).start()
    store.set("go", "")
    """)
    for each in (job, setter):
        assert (each.wait(), each.stderr) == (0, "")
        each.assert_nothing_left()


def test_ctrl_c_ends_a_wait_and_leaves_the_store_usable(use_store):
    source = """
    store = hangdog.Store(URL)
    store.set("other", "value")
    for waiter in (store, dist.PrefixStore("from c++", store)):
        try:
            say("waiting in", type(waiter).__name__)
            waiter.get("never")
        except KeyboardInterrupt:
            store.set("never", "late")
            say(store.get("other"))
    """
    job = use_store(source)
    for name in ("Store", "PrefixStore"):
        job.wait_for_output(f"waiting in {name}")
        job.wait_for(lambda: state_of(job.pid) == "S", "it waited")
        os.killpg(job.pid, signal.SIGINT)
    assert job.wait() == 0
    assert job.stdout.count("b'value'") == 2


def test_it_goes_on_when_the_agent_dies_and_then_its_own_relay(use_store, tmp_path):
    source = """
    from concurrent.futures import ThreadPoolExecutor
    store = hangdog.Store(URL)
    waiter = ThreadPoolExecutor().submit(store.get, "end")
    count = 0
    while not os.path.exists("stop"):
        count += 1
        assert store.add("n", 1) == count
        say(count)
    store.set("end", "seen")
    say(waiter.result())
    """
    job = use_store(source, HANGDOG, "run", "--")

    def wait_for_progress():
        lines = job.stdout.count("\n")
        job.wait_for(lambda: job.stdout.count("\n") > lines + 20, "more was counted")

    wait_for_progress()
    assert relays_of(job) == []
    os.kill(job.agent_pid(), signal.SIGKILL)
    wait_for_progress()
    (relay,) = relays_of(job)
    os.kill(relay, signal.SIGKILL)
    wait_for_progress()
    (tmp_path / "stop").touch()
    assert job.wait() == 0
    assert job.stdout.endswith("b'seen'\n")
    job.assert_nothing_left()
