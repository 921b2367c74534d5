import numpy as np
import pytest
from scipy import ndimage

from sb3_subgoals.envs.ptsp import PTSPEnv, generate_map, read_map

TEXT = "type octile\nheight 3\nwidth 4\nmap\n@T.C\n.S.E\nC...\n"


def read(tmp_path, text):
    path = tmp_path / "small.map"
    path.write_bytes(text.encode())
    return read_map(path)


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        TEXT.replace("\n", "\r\n"),
        "\ufeff" + TEXT,
        TEXT.replace("type octile\nheight 3\nwidth 4\nmap", "Type Octile\nHEIGHT  3\nWidth\t4\nMap"),
        TEXT + "\n \n\n",
        TEXT.rstrip(),
        TEXT.replace("\n", " \n"),
    ],
)
def test_maps_read_the_same_however_they_were_saved(tmp_path, text):
    found = read(tmp_path, text)
    assert found.start == (1, 1)
    assert found.waypoints.tolist() == [[3, 0], [0, 2]]
    assert found.walls.astype(int).tolist() == [[1, 1, 0, 0], [0, 0, 0, 1], [0, 0, 0, 0]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (".S.E", ".S.", "line 6: the row has 3 cells"),
        (".S.E", ".S?E", "line 6: unknown cell '\\?'"),
        ("S", ".", "lines 5 to 7: no start"),
        ("C...", "CS..", "line 7: a second start"),
        ("C", ".", "lines 5 to 7: no waypoint"),
        ("height 3", "height 99999999999", "line 2: the height must be from 1 to 4096"),
        ("width 4", "width -4", "line 3: the width"),
        ("height 3", "height 4", "line 7: the map has 3 rows"),
        ("height 3", "height 2", "line 7: the map has 3 rows"),
        ("width 4\n", "", "line 3: 'height' and 'width' must come before"),
        ("map\n", "", "line 4: expected"),
        (TEXT, "", "line 1: the file ends"),
    ],
)
def test_faults_name_the_file_and_the_line(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=f"small.map: {message}"):
        read(tmp_path, TEXT.replace(old, new))


def test_a_misspelt_name_lists_the_built_in_maps():
    with pytest.raises(FileNotFoundError, match="open, obstacles, caves, maze"):
        PTSPEnv(map="cave")


@pytest.mark.parametrize("kind", ["open", "obstacles", "caves", "maze"])
def test_generated_maps_are_seeded_and_the_ship_fits_all_the_way_to_every_waypoint(kind):
    maps = [generate_map(kind, seed=seed, n_waypoints=25) for seed in (1, 2, 1)]
    assert maps[0].waypoints.tolist() == maps[2].waypoints.tolist() != maps[1].waypoints.tolist()
    ship = np.hypot(*np.mgrid[-5:6, -5:6]) <= 5.5
    for generated in maps[:2]:
        regions, _ = ndimage.label(ndimage.binary_erosion(~generated.walls, ship))
        x, y = np.vstack([generated.start, generated.waypoints]).T
        assert len(set(zip(x, y, strict=True))) == 26
        assert regions[y, x].min() == regions[y, x].max() > 0


def test_a_moving_ai_map_is_flown_with_random_waypoints(tmp_path):
    path, rows = tmp_path / "bare.map", ["." * 20 + "TW" + "S" * 30 + "G" * 31] * 61
    path.write_text("\n".join(["type octile", "height 61", "width 83", "map", *rows]))
    env = PTSPEnv(map=path, random_waypoints=True)
    assert env.reset(seed=0)[1]["position"] == (52, 30)
    waypoints = env.forward_model().waypoints
    assert len(waypoints) == 10 and waypoints[:, 0].min() > 22
    with pytest.raises(ValueError, match="random_waypoints=True"):
        PTSPEnv(map=path)


def test_a_map_too_narrow_for_the_ship_is_named(tmp_path):
    (path := tmp_path / "narrow.map").write_text("height 1\nwidth 3\nmap\n...")
    with pytest.raises(ValueError, match="the ship fits nowhere"):
        PTSPEnv(map=path, random_waypoints=True)
