import json
import resource

from tests.support.frames import edge_vitals, sensing_update
from tests.support.upstream import wait_for


def frames_in(file):
    lines = file.read_text().split("\n")[1:-1] if file.exists() else []
    return [json.loads(line)["frame"] for line in lines]


def test_a_recording_is_private_survives_an_outage_and_replays(home, upstream, tmp_path):
    file, first, second = tmp_path / "night.jsonl", edge_vitals(7), sensing_update(7)
    with home.started("record", file) as recording:
        upstream.send(json.dumps(first, indent=2), "not json", "[]", b"\xff")
        wait_for(lambda: frames_in(file))
        upstream.drop()
        upstream.send(second)
        wait_for(lambda: len(frames_in(file)) == 2)
        recording.terminate()
        assert recording.wait(60) == 0
        assert "Recorded 2 frames" in recording.log()
    assert frames_in(file) == [first, second]
    assert file.stat().st_mode & 0o777 == 0o600
    assert "record" in home.run("audit").stdout
    with home.stdio("--replay", file) as client:
        wait_for(lambda: client.attempt("presence.now", node_id="7", max_age_ms=1e6).get("present"))


def test_an_existing_file_is_replaced_only_by_force_and_only_once_frames_come(
    home, upstream, tmp_path
):
    (file := tmp_path / "old").write_text("precious")
    assert "--force" in home.run("record", file).stderr
    done = home.run("record", file, "--force", "--for", "0.2")
    assert (done.returncode, "no frame came" in done.stderr) == (2, True)
    assert file.read_text() == "precious"
    upstream.stream(edge_vitals)
    assert home.run("record", file, "--force", "--for", "2s").returncode == 0
    assert frames_in(file)
    assert file.stat().st_mode & 0o777 == 0o600


def test_a_pause_stops_it_and_keeps_it_from_starting(home, upstream, tmp_path):
    upstream.stream(edge_vitals)
    with home.started("record", tmp_path / "a") as recording:
        wait_for(lambda: frames_in(tmp_path / "a"))
        home.pause()
        assert recording.wait(60) == 2
    assert "paused" in home.run("record", tmp_path / "b").stderr
    assert not (tmp_path / "b").exists()


def test_a_full_disk_leaves_whole_lines(home, upstream, tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    upstream.stream(sensing_update, every_s=0.005)
    with home.started("record", file := tmp_path / "a", preexec_fn=small_disk) as recording:
        assert recording.wait(60) == 2
        assert "cannot write" in recording.log()
    assert frames_in(file)
    assert file.read_text().endswith("}\n")


def test_a_server_that_refuses_or_is_not_named_is_an_error(home, upstream, tmp_path):
    upstream.token = "needed"
    assert "401" in home.run("record", tmp_path / "a").stderr
    assert "no server 'annex'" in home.run("record", tmp_path / "a", "--server", "annex").stderr
    assert not (tmp_path / "a").exists()
