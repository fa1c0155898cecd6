"""Faults between containers, on a real engine."""

import pytest

from cluster import SCRIPT, Coordinator, Training, write_token
from containers import docker, unique
from harness import line_of, text_of

pytestmark = pytest.mark.docker


@pytest.fixture(scope="module")
def build(checkout, debian_11):
    def build_image(dockerfile, *arguments):
        name = unique("image")
        docker(
            *("build", "--network=none", f"--tag={name}", f"--file={checkout / dockerfile}"),
            *(f"--build-arg={argument}" for argument in (f"BASE={debian_11}", *arguments)),
            checkout,
        )
        return name

    return build_image


@pytest.fixture(scope="module")
def coordinator(build, debian_11, tmp_path_factory):
    """One serves all these tests, as it would many jobs."""
    image = build("deploy/Dockerfile", f"PYTHON_BASE={debian_11}")
    coordinator = Coordinator(image, write_token(tmp_path_factory.mktemp("secret") / "token", "a"))
    yield coordinator
    docker("rm", "--force", coordinator.name)


@pytest.fixture(scope="module")
def trainer_image(build):
    return build("deploy/trainer.Dockerfile", "TORCH=")


@pytest.fixture
def launch(coordinator, trainer_image, start, tmp_path):
    coordinator.start()
    trainings = []

    def launch_training(**options):
        trainings.append(Training(coordinator, trainer_image, start, tmp_path, **options))
        return trainings[-1]

    yield launch_training
    print(f"--- coordinator\n{coordinator.log}")
    for training in trainings:
        training.remove()


@pytest.fixture
def training(launch):
    """One that is under way."""
    training = launch()
    training.wait_for_steps()
    return training


def test_a_hang_is_traced_to_its_container_and_line(training):
    training.tell("hang")
    fields = {"kind": "rank_stuck", "culprit_ranks": [1], "recovered": False}
    copies = [job.wait_for_incident(**fields) for job in training.jobs]
    for incident in (*copies, training.wait_for_coordinator(**fields)):
        place = incident["locations"][0]
        assert (place["file"], place["line"]) == ("/job/train.py", line_of(SCRIPT, "planted hang"))
        assert "trainer-1" in text_of(incident)
        ranks = {p["rank"]: p for p in incident["processes"] if p["role"] == "rank"}
        for rank, text in enumerate(("exchange of gradients", "planted hang")):
            assert (ranks[rank]["host"], ranks[rank]["source"]) == (f"trainer-{rank}", "attached")
            lines = {(f["file"], f["line"]) for f in ranks[rank]["threads"][0]["frames"]}
            assert ("/job/train.py", line_of(SCRIPT, text)) in lines
    printed = f"train.py:{line_of(SCRIPT, 'planted hang')} in load_batch"
    for job in training.jobs:
        job.wait_for_output(printed)
    assert printed in training.coordinator.log
    # Time is no proof.
    assert all(job.running() for job in training.jobs)
    for name in (training.coordinator.name, *training.names):
        assert docker("exec", name, "id", "-u") == "10001"


def test_a_killed_container_is_blamed_and_not_its_peer(training):
    docker("kill", training.names[1])
    survivor = training.jobs[0]
    assert survivor.wait() != 0
    incident = survivor.incidents()[-1]
    fields = {"kind": "host_lost", "severity": "fatal", "culprit_ranks": [1]}
    assert fields.items() <= incident.items()
    assert "trainer-1" in incident["summary"]
    training.wait_for_coordinator(**fields)


def test_a_paused_container_is_lost_and_then_recovers(training):
    docker("pause", training.names[1])
    incident = training.jobs[0].verdict("host_lost", [1])
    assert (incident["severity"], incident["recovered"]) == ("warning", False)
    assert "trainer-1" in incident["summary"]

    docker("unpause", training.names[1])
    training.jobs[0].wait_for_incident(kind="host_lost", recovered=True)
    training.wait_for_steps()
    training.finish()
    assert [incident["kind"] for incident in training.saved_by_coordinator()] == ["host_lost"]


def test_a_cut_between_the_trainers_stalls_the_collective(training):
    docker("network", "disconnect", training.network, training.names[1])
    for job in training.jobs:
        incident = job.verdict("collective_stalled", [])
        assert incident["severity"] == "warning"
        assert {p["host"] for p in incident["processes"]} == {"trainer-0", "trainer-1"}
    assert all(job.running() for job in training.jobs)


def test_training_finishes_with_a_host_cut_from_the_coordinator(training):
    docker("network", "disconnect", training.coordinator.network, training.names[1])
    training.jobs[0].verdict("host_lost", [1])
    training.jobs[1].wait_for_output("cannot reach the coordinator")
    training.wait_for_steps()
    training.finish()
    assert {incident["severity"] for incident in training.saved_by_coordinator()} == {"warning"}


def test_training_never_notices_a_restart_of_the_coordinator(training):
    coordinator = training.coordinator
    before = coordinator.incidents()
    docker("kill", coordinator.name)
    for job in training.jobs:
        job.wait_for_output("cannot reach the coordinator")
    training.wait_for_steps()

    coordinator.start()
    for job in training.jobs:
        job.wait_for_output("is watched again")
    training.tell("regroup")
    training.finish()
    assert [job.incidents() for job in training.jobs] == [[], []]
    assert training.saved_by_coordinator() == []
    assert coordinator.incidents().keys() >= before.keys()


def test_a_wrong_token_is_refused_and_the_job_runs_unwatched(launch, tmp_path):
    training = launch(
        token=write_token(tmp_path / "token", "b"), init_method="tcp://trainer-0:1234"
    )
    for job in training.jobs:
        job.wait_for_output("the coordinator at coordinator:29600 refused the token")
    training.wait_for_steps()
    training.finish()


def test_ranks_with_a_wrong_token_cannot_meet(launch, tmp_path):
    for job in launch(token=write_token(tmp_path / "token", "b")).jobs:
        assert job.wait() == 1
        # The agent says so too. This is the exception in the rank.
        errors = (line for line in job.stderr.splitlines() if "Error" in line)
        assert any("refused the token" in line for line in errors)
