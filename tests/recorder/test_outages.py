"""The recorder is killed, stays away or is not there at all, and old records are swept."""

import random
import subprocess
import sys
import time

import pytest

from support.control_plane import wait_for
from support.recording import Site
from trainstack.resident import names
from trainstack.resident.client import MERGE
from trainstack.resident.recorder import store
from trainstack.resident.recorder.hours import DAY
from trainstack.resident.recorder.sweeping import Limits, sweep

STATUS = store.path_of(names.STATUS, name=names.RECORDER)


@pytest.fixture
def team(site):
    site.start_recorder()
    site.await_recorder()
    yield site.team()
    site.kill_recorder()


def usage(team, *flags):
    return team.run("usage", "--format=json", *flags).ok().json


def hours(team, *flags):
    return [usage(team, *flags)["teams"][0][key] for key in ("gpuHours", "lostGpuHours")]


def life(team, name):
    """A job that fails after half an hour, completes after as long, and is deleted, step by step."""
    job = team.submit(name)
    for restart, code in ((0, 1), (1, 0)):
        yield
        pods = job.start(restart, ago=4000 - 2000 * restart)
        for each in pods:
            yield
            job.end_pod(each, code, after=1800)
        yield
        job.delete_pods() if code else job.end()
    yield
    job.delete()


def test_ten_kills_lose_nothing_and_count_nothing_twice(site, team):
    dice = random.Random(1)
    steps = [life(team, f"job-{number}") for number in range(4)]
    moments = set(dice.sample(range(40), 10))
    for moment, step in enumerate(each for _ in range(10) for each in steps):
        next(step, None)
        if moment in moments:
            time.sleep(dice.uniform(0, 3))
            site.kill_recorder()
            site.start_recorder()
    team.await_closed(4)
    assert hours(team) == [4 * 16, 4 * 8]
    assert [(each["state"], len(each["attempts"])) for each in team.records()] == [("complete", 2)] * 4
    gaps = [each for each in usage(team)["gaps"] if each["message"].startswith("The recorder was down")]
    assert {each["affectsHours"] for each in gaps} == {False}


def test_a_log_goes_on_after_a_kill_and_one_that_went_meanwhile_says_so(site, team):
    job = team.submit()
    stays, goes = job.start()
    job.print(stays, "one"), job.print(goes, "one")
    wait_for(lambda: len(list(site.admin.items(store.path_of(names.LOG, team.name)))) == 2, "the logs", 30)
    site.kill_recorder()
    job.print(stays, "two"), job.print(goes, "two")
    site.admin.send("DELETE", f"/api/v1/namespaces/{team.name}/pods/{goes}", {"gracePeriodSeconds": 0})
    job.end_pod(stays, 1)
    job.end("Failed")
    site.start_recorder()
    team.await_closed()
    site.admin.send("DELETE", f"/api/v1/namespaces/{team.name}/pods/{stays}", {})
    lines = team.run("logs", "job").ok().out.splitlines()
    assert [each.partition("] ")[2] for each in lines if stays in each] == ["one", "two"]
    assert [each.partition("] ")[2] for each in lines if goes in each] == [
        "one",
        "trainstack: the rest of this log may be missing: the pod went before the recorder had read its end",
    ]


def test_a_long_absence_is_a_gap_and_the_commands_go_on(site, team):
    gone, stays = team.submit("gone", 1), team.submit("stays", 1)
    gone.start(ago=7200), stays.start(ago=7200)
    team.await_state("running", "running")
    site.kill_recorder()
    gone.delete()
    # As an hour later, when the API server has long forgotten the changes.
    versions = {path: "" if path.endswith("pods") else "1" for path in site.status()["versions"]}
    site.admin.patch(STATUS, {"spec": {"seen": int(time.time()) - 3600, "versions": versions}}, MERGE)
    team.submit("new", 1).start(ago=900)

    def check():
        rows = team.run("jobs", "--format=json").ok().json["jobs"]
        assert [
            (each["name"], each["state"], each["user"]) for each in sorted(rows, key=lambda x: x["name"])
        ] == [
            ("gone", "cancelled", "admin"),
            ("new", "running", None),
            ("stays", "running", "admin"),
        ]
        assert hours(team) == pytest.approx([8 + 16 + 2, 0], abs=0.3)
        assert [each["message"] for each in usage(team)["gaps"] if each["affectsHours"]][-2:] == [
            "The recorder was down. Pods that went in that time count only up to its start.",
            f"Pods of {team.name}/gone went unseen, in attempt 0.",
        ]
        assert "deleted while no recorder ran, and may have ended before" in team.run("why", "gone").out

    check()
    assert team.run("jobs").err.startswith("note: The recorder has been down since 20")
    site.start_recorder()
    team.await_closed()
    check()
    assert team.run("jobs").err == ""


def test_a_recorder_that_is_told_to_stop_says_so_and_stores_its_logs(site, team):
    job = team.submit(size=1)
    (name,) = job.start()
    job.print(name, "one")
    wait_for(lambda: list(site.admin.items(store.path_of(names.LOG, team.name))), "the log", 30)
    job.print(name, "two")
    time.sleep(1)
    site.process.terminate()
    assert site.process.wait(30) == 0
    job.delete()
    assert [line.split()[1] for line in team.run("logs", "job").ok().out.splitlines()][:2] == ["one", "two"]
    assert team.run("jobs").err.startswith("note: The recorder has been down since 20")


def test_totals_outlast_the_records_by_a_year_and_a_sweep_may_be_cut_short(site, team, monkeypatch):
    stays = team.submit("stays", 1)
    (name,) = stays.start(ago=4000)
    stays.end_pod(name, after=3600)
    stays.end()
    list(life(team, "deleted"))
    team.await_closed(2)
    site.kill_recorder()
    api, now = site.recorders_client, time.time()

    def kinds():
        return [
            len(list(api.items(store.path_of(kind, team.name)))) > 0
            for kind in (names.LOG, names.RECORD, names.TOTAL)
        ]

    sweep(api, Limits(), now + 15 * DAY, now + 15 * DAY)
    assert (kinds(), hours(team)) == ([False, True, False], [24, 8])
    with monkeypatch.context() as patch:
        patch.setattr(store, "delete", lambda *_: 1 / 0)
        sweep(api, Limits(), now + 91 * DAY, now + 91 * DAY)
    assert (kinds(), hours(team)) == ([False, True, True], [24, 8])
    sweep(api, Limits(), now + 399 * DAY, now + 399 * DAY)
    assert (kinds(), hours(team)) == ([False, False, True], [24, 8])

    site.start_recorder()  # The job that still exists gets no second record, with the recorder or without.
    team.submit("later", is_suspended=True)
    team.await_state("queued")
    assert hours(team) == [24, 8]
    site.kill_recorder()
    site.admin.patch(STATUS, {"spec": {"seen": int(now) - 60}}, MERGE)
    assert hours(team) == [24, 8]
    sweep(api, Limits(), now + 401 * DAY, now + 401 * DAY)
    assert kinds() == [False, True, False]


def test_a_teams_keeper_writes_whole_logs_through_a_kill(site, tmp_path):
    team = site.team()
    job = team.submit(size=1)
    (name,) = job.start()
    file = tmp_path / "job" / f"{name}.node.log"
    place = ["KUBERNETES_SERVICE_HOST=127.0.0.1", f"KUBERNETES_SERVICE_PORT={site.admin.port}"]
    flags = ["--namespace", team.name, "--folder", tmp_path, "--account", site.recorders_client.account]
    for start in (0, 5000):
        job.print(name, *map(str, range(start, start + 5000)))
        with subprocess.Popen(
            ["env", *place, sys.executable, "-m", "trainstack.resident.keeper", *flags]
        ) as keeper:
            try:
                wait_for(
                    lambda last=start + 4999: file.exists() and file.read_text().endswith(f" {last}\n"),
                    "it",
                    30,
                )
            finally:
                keeper.kill()
        whole = file.read_text()
        file.write_text(whole[:-20])  # As if it was killed in the middle of a line.
    assert [line.split()[1] for line in whole.splitlines()] == list(map(str, range(10_000)))


def test_without_a_recorder_the_commands_show_what_the_cluster_has(empty_cluster, tmp_path):
    if not empty_cluster.server:
        pytest.skip("this test plays the kubelets, so it needs a control plane of its own")
    with Site(empty_cluster, tmp_path, with_recorder=False) as site:
        team = site.team()
        job = team.submit(size=1)
        (name,) = job.start(restart=1, ago=900)
        job.print(name, "step")
        (row,) = team.run("jobs", "--format=json").ok().json["jobs"]
        assert [row[key] for key in ("state", "gpus", "restarts", "user")] == ["running", 8, 1, None]
        assert hours(team) == pytest.approx([2, 0], abs=0.1)
        assert team.run("logs", "job").ok().out == f"[{name}] step\n"
        earlier = team.run("why", "job", "--attempt=0").out.splitlines()
        assert earlier[-1] == "  Its pods and their logs. The cluster has no recorder."
        said = [
            team.run(*each).err
            for each in (["jobs"], ["usage"], ["logs", "job", "--attempt=0"], ["cancel", "job"])
        ]
        job.delete()
        said += [team.run(command, "job").err for command in ("logs", "why")]
        assert ["The cluster has no recorder" in each for each in said] == [True] * 6
