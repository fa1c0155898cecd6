"""C++ programs, built against the installed package away from the checkout."""

import os
import re
import signal
from pathlib import Path

import pytest

from harness import SOON, line_of, text_of
from programs import EXAMPLES, build, install

GLOO_SOURCE = EXAMPLES / "gloo_all_reduce.cc"
CASES_SOURCE = Path(__file__).with_name("native") / "cases.cc"
SUMS = "".join(f"step {step}: sum {3 * step}\n" for step in range(1, 6))


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return install(tmp_path_factory.mktemp("installed"))


@pytest.fixture(scope="module")
def gloo_program(prefix):
    return build(EXAMPLES, "gloo_all_reduce", prefix)


@pytest.fixture(scope="module")
def cases_program(prefix):
    return build(CASES_SOURCE.parent, "cases", prefix)


@pytest.fixture
def example(watch, prefix, gloo_program, tmp_path):
    options = {"hangdog": prefix / "bin/hangdog", "env": {"TMPDIR": str(tmp_path)}, "flags": SOON}
    return lambda *arguments: watch(gloo_program, *arguments, **options)


@pytest.fixture
def case(watch, cases_program, tmp_path):
    launcher = 'for rank in 0 1 2; do "$0" "$1" $rank "$2" & done; wait'
    return lambda name, place=tmp_path, env=None: watch(
        "sh", "-c", launcher, cases_program, name, place, flags=SOON, env=env
    )


def places(frames):
    return [(Path(frame["file"]).name, frame["line"]) for frame in frames]


def place_of(path, text):
    return (path.name, line_of(path, text))


def test_a_healthy_run(example):
    job = example()
    job.assert_healthy()
    assert job.stdout == SUMS


@pytest.mark.parametrize("env", [{}, {"HANGDOG_RUN_DIR": "/of/a/run/that/is/over"}])
def test_an_unwatched_run(start, gloo_program, env):
    job = start(gloo_program, env=env)
    assert (job.wait(), job.stdout, job.stderr) == (0, SUMS, "")


def test_a_probe_that_cannot_be_loaded_is_told_and_does_no_harm(start, gloo_program, tmp_path):
    job = start(gloo_program, env={"HANGDOG_RUN_DIR": str(tmp_path)})
    assert (job.wait(), job.stdout) == (0, SUMS)
    assert job.stderr.count("runs unwatched") == 3


def test_a_skipped_all_reduce(example):
    job = example("--fault=skip")
    incident = job.verdict("mismatch", [1])
    assert places(incident["locations"]) == [
        place_of(GLOO_SOURCE, "hangdog::Barrier"),
        place_of(GLOO_SOURCE, "hangdog::Allreduce"),
    ]
    assert job.wait() == 124
    job.assert_nothing_left()


@pytest.mark.parametrize(("fault", "kind"), [("stuck", "rank_stuck"), ("absent", "rendezvous")])
def test_a_rank_that_sleeps_is_traced_through_inlined_calls(example, fault, kind):
    job = example(f"--fault={fault}")
    incident = job.verdict(kind, [1])
    sleep = place_of(EXAMPLES / "launch.h", f'job.fault == "{fault}"')
    assert places(incident["locations"])[0] == sleep
    waiter = next(process for process in incident["processes"] if process["rank"] == 0)
    frames = waiter["threads"][0]["frames"]
    assert waiter["source"] == "attached"
    assert any(frame["function"].startswith("gloo::") for frame in frames)
    call = "hangdog::Allreduce" if fault == "stuck" else "hangdog::ConnectFullMesh"
    assert places(f for f in frames if f["user_code"])[0] == place_of(GLOO_SOURCE, call)
    # One that has not joined is no rank yet, and outlives its launcher as it would anyway.
    if fault == "stuck":
        assert job.stop() == 143


def test_a_killed_rank_is_blamed_and_not_those_that_die_of_it(example):
    job = example("--fault=kill")
    job.assert_nothing_left()
    (incident,) = job.incidents()
    assert incident["culprit_ranks"] == [1]
    # The launcher may collect the status before the agent can read it.
    assert incident["kind"] in ("rank_crashed", "rank_exited")
    # The terminate handler that was there before has run too.
    assert "terminate called" in job.stderr


def test_a_rank_that_exits_early(example):
    job = example("--fault=exit")
    assert any("status 0" in row["what"] for row in job.verdict("rank_exited", [1])["rows"])


def test_every_gloo_collective_is_described(case):
    incident = case("every_collective").verdict("mismatch", [2])
    assert [row["what"] for row in incident["history"] if row["who"] == "rank 0"] == [
        "#3 all_to_all bytes[12]",
        "#4 all_gather bytes[12]",
        "#5 gather bytes[4] to rank 2",
        "#6 reduce bytes[8] to rank 1",
        "#7 scatter bytes[4] from rank 0",
        "#8 broadcast bytes[12] from rank 2",
    ]


def test_opposite_order_on_a_subgroup(case):
    incident = case("opposite_order").verdict("deadlock", [1, 2])
    assert incident["severity"] == "fatal"
    assert place_of(CASES_SOURCE, "The pair first") in places(incident["locations"])


def test_guarded_recvs_in_a_ring(case):
    case("recv_ring").verdict("deadlock", [0, 1, 2])


def test_an_uncaught_exception_with_awkward_text(case):
    incident = case("throw").verdict("rank_crashed", [1])
    assert 'std::runtime_error: bad "batch"' in incident["summary"]
    assert "Ranks 0, 2 failed only as a result" in text_of(incident)


def test_victims_that_catch_the_error_are_not_blamed(case):
    case("catch").verdict("rank_exited", [1])


def test_an_expected_wait_is_no_incident(case):
    case("expect").assert_healthy()


@pytest.mark.parametrize(
    ("name", "kind"), [("nccl_absent", "rendezvous"), ("nccl_absent_after_gloo", "rank_stuck")]
)
def test_a_rank_that_never_comes_to_nccl_comm_init_rank(case, name, kind):
    incident = case(name).verdict(kind, [1])
    assert places(incident["locations"])[0] == place_of(CASES_SOURCE, "sleep(600)")


def test_bad_arguments_are_told_and_do_no_harm(case):
    job = case("bad_arguments")
    assert (job.wait(), job.stdout, job.incidents()) == (0, "0001" * 3, [])
    for fix in ("counted from 0", "one rank at a time", "list each member once"):
        assert job.stderr.count(fix) == 1


def test_gloo_meets_on_a_coordinator_with_hangdog_run_or_without(
    serve, example, start, gloo_program, prefix
):
    meet = f"--meet={serve().url('job')}"
    watched = example(meet)
    watched.assert_healthy()
    alone = start(gloo_program, meet, env={"PATH": str(prefix / "bin")})
    assert (alone.wait(), alone.stdout, alone.stderr, watched.stdout) == (0, SUMS, "", SUMS)
    alone.assert_nothing_left()
    lost = start(gloo_program, meet, env={"PATH": str(prefix)})
    assert lost.wait() == 1
    assert "put hangdog on PATH" in lost.stderr


def test_a_rank_that_never_comes_to_the_coordinator(serve, example):
    example(f"--meet={serve().url('job')}", "--fault=absent").verdict("rendezvous", [1])


def test_the_store_goes_on_when_the_agent_dies(serve, example):
    coordinator = serve()
    coordinator.kill()
    job = example(f"--meet={coordinator.url('job')}")
    assert "`hangdog serve` runs" in text_of(job.verdict("rendezvous", []))
    os.kill(job.agent_pid(), signal.SIGKILL)
    coordinator.start()
    assert (job.wait(), job.stdout) == (0, SUMS)
    job.assert_nothing_left()


@pytest.mark.parametrize("name", ["store_calls", "store_after_closing"])
def test_the_store_answers_every_call_and_outlasts_its_descriptors(serve, case, name):
    job = case(name, serve().url("job"))
    job.assert_healthy()
    assert (sorted(job.stdout.splitlines()), job.stderr) == (["rank 0", "rank 1", "rank 2"], "")


def test_nccls_id_or_the_failure_to_make_it_reaches_every_rank(serve, case):
    url = serve().url("job")
    job = case("nccl_id", url)
    job.assert_healthy()
    assert re.fullmatch(r"(result 0 maker [1-9]\d*\n)\1\1", job.stdout)
    job = case("nccl_id", url, {"NCCL_DOUBLE_FAILS": "1"})
    job.assert_healthy()
    assert sorted(line.split()[1] for line in job.stdout.splitlines()) == ["1", "1", "2"]


def test_a_rank_that_never_shares_nccls_id(serve, case):
    incident = case("nccl_root_absent", serve().url("job")).verdict("rank_stuck", [0])
    assert places(incident["locations"])[0] == place_of(CASES_SOURCE, "sleep(601)")


@pytest.mark.nccl_example
def test_the_nccl_example_links_against_real_nccl(start, prefix):
    libraries = Path(os.environ["HANGDOG_NVIDIA_WHEELS"]).iterdir()
    job = start(build(EXAMPLES, "nccl_all_reduce", prefix, *libraries), "--help")
    assert (job.wait(), job.stderr[:6]) == (2, "usage:")
