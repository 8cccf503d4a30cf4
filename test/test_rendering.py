import zipfile
from itertools import islice

import numpy as np
import pytest

from defeat_ros.errors import InputError
from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import Camera, ray_grid
from defeat_ros.tools.rendering.drive import Drive
from defeat_ros.tools.rendering.lighting import daylight
from defeat_ros.tools.rendering.materials import CAN_MOVE, GROUND, OTHER, SKY, Material, Texture
from defeat_ros.tools.rendering.mesh import BOX, PANEL
from defeat_ros.tools.rendering.model import Model, Part, placement
from defeat_ros.tools.rendering.palette import Palette
from defeat_ros.tools.rendering.people import Person, walking
from defeat_ros.tools.rendering.scene import FlatLight, Scene
from defeat_ros.tools.rendering.stills import load_library, near_stills, stills
from defeat_ros.tools.rendering.worlds import street

CAMERA = Camera(160, 120, 100.0, 100.0, 79.5, 59.5)
AT_ONE_METRE = placement((0, 0, 1)) @ rigid.BODY_FROM_OPTICAL
FLOOR = Part(BOX, Material(), placement((0, 0, -0.5), scale=(2000, 2000, 1)), GROUND)
FLAT = FlatLight([100, 150, 250])


def look(parts, light=FLAT):
    scene = Scene(Model(parts=parts), light)
    view = scene.view(CAMERA, AT_ONE_METRE)
    return view, scene.colours(view)


def panel(material, distance=2.0):
    """A square of 0.4 of its distance, straight ahead: rows 40 to 79 and columns 60 to 99."""
    return Part(PANEL, material, placement((distance, 0, 1), np.pi, (1, 0.4 * distance, 0.4 * distance)))


def world_points(depth, camera, world_from_camera, mask):
    return rigid.apply(world_from_camera, ray_grid(camera)[mask] * depth[mask][:, None])


def test_a_floor_that_passes_behind_the_camera_has_exact_depth_and_no_cracks():
    view, _ = look([FLOOR])
    expected = CAMERA.fy / (np.arange(60, 120) - CAMERA.cy)
    np.testing.assert_allclose(view.depth[60:], np.tile(expected[:, None], 160), rtol=1e-5)
    assert (view.labels[60:] == GROUND).all()
    assert np.isposinf(view.depth[:60]).all() and (view.labels[:60] == SKY).all()


@pytest.mark.parametrize("order", [1, -1])
def test_the_nearer_thing_covers_exactly_its_own_pixels(order):
    wall = Part(BOX, Material(), placement((5.5, 0, 0), scale=(1, 50, 50)))
    view, _ = look([wall, panel(Material())._replace(label=CAN_MOVE)][::order])
    expected = np.full((120, 160), 5.0)
    expected[40:80, 60:100] = 2
    np.testing.assert_allclose(view.depth, expected, rtol=1e-6)
    np.testing.assert_array_equal(view.labels, np.where(expected == 2, CAN_MOVE, OTHER))


def test_a_texture_is_upright_and_its_holes_show_what_is_behind():
    image = np.zeros((32, 32, 4), np.uint8)
    image[:16, :16], image[:16, 16:], image[16:, :16] = (200, 0, 0, 255), (0, 200, 0, 255), (0, 0, 200, 255)
    view, rgb = look([panel(Material(texture=Texture(image)))])
    assert [rgb[50, 70].argmax(), rgb[50, 90].argmax(), rgb[70, 70].argmax()] == [0, 1, 2]
    assert np.isinf(view.depth[60:80, 80:100]).all()
    assert np.isfinite(view.depth).sum() == 3 * 20 * 20


def test_a_texture_finer_than_the_pixels_shows_its_mean():
    checks = np.repeat((np.indices((512, 512)).sum(0) % 2 * 200).astype(np.uint8)[..., None], 3, 2)
    _, fine = look([panel(Material(texture=Texture(checks)))])
    _, plain = look([panel(Material((100, 100, 100)))])
    np.testing.assert_allclose(fine, plain, atol=0.5)


def test_a_shadow_falls_away_from_the_sun_and_leaves_the_ambient_light():
    light = daylight(np.random.default_rng(0))._replace(
        to_sun=(0.0, 0.6, 0.8), sun=(1.0, 1.0, 1.0), from_above=(0.25, 0.25, 0.25), visibility=1e9, penumbra=1.0
    )
    roof = Part(BOX, Material(), placement((4, 2, 4), scale=(2, 1, 0.02)))
    _, radiance = look([FLOOR, roof], light)
    # The shadow is centred 4 m ahead and 1 m to the right.
    np.testing.assert_allclose(radiance[84, 104], 0.25, atol=0.01)
    np.testing.assert_allclose(radiance[84, 54], 0.25 + 0.8, atol=0.01)


def test_a_person_stands_on_the_ground_at_their_height():
    person = Person(Palette(np.random.default_rng(0)))
    model = Model()
    model.add(person.posed(walking(0, stride=0)), placement((3, 0, 0)))
    view, _ = look(model.parts)
    heights = world_points(view.depth, CAMERA, AT_ONE_METRE, view.labels == CAN_MOVE)[:, 2]
    assert (heights.min(), heights.max()) == pytest.approx((0, person.height), abs=0.05)


def test_a_drive_labels_its_road_and_its_sky():
    ((_, depth, pose, labels),) = Drive(frames=1, seed=1, camera=CAMERA)
    np.testing.assert_array_equal(labels == SKY, np.isinf(depth))
    assert labels[-1, 80] == GROUND
    assert np.abs(world_points(depth, CAMERA, pose, labels == GROUND)[:, 2]).max() < 0.011


def test_the_passing_car_moves_at_its_speed():
    scene, (pose,) = street(np.random.default_rng(1), 1, 0.8, traffic=True)
    views = []
    for seconds in (0.2, 0.5, 1000):
        scene.set_time(seconds)
        views.append(scene.view(CAMERA, pose))
    rears = []
    for view in views[:2]:
        car = view.depth != views[2].depth
        assert (view.labels[car] == CAN_MOVE).all()
        rears.append(world_points(view.depth, CAMERA, pose, car)[:, 0].min())
    assert rears[1] - rears[0] == pytest.approx(0.3 * 10.4, abs=0.01)


def test_a_person_crosses_ahead_of_a_robot_at_a_constant_height():
    shots = list(Drive(frames=26, robot_height=0.4, person=True, camera=CAMERA))
    for index in (5, 15, 25):
        _, depth, pose, labels = shots[index]
        assert pose[2, 3] == 0.4 and np.isfinite(depth).all()
        assert np.abs(world_points(depth, CAMERA, pose, labels == GROUND)[:, 2]).max() < 0.01
        centre = np.median(world_points(depth, CAMERA, pose, labels == CAN_MOVE), 0)
        assert centre[:2] == pytest.approx((pose[0, 3] + 2.5, 1.4 * (1 - index / 15)), abs=0.2)


def test_the_robots_room_is_the_same_without_the_person():
    (empty,), (peopled,) = (Drive(frames=1, robot_height=0.4, person=each, camera=CAMERA) for each in (False, True))
    np.testing.assert_array_equal(empty.depth != peopled.depth, peopled.labels == CAN_MOVE)
    with pytest.raises(InputError, match="robot_height"):
        Drive(person=True)


def test_rooms_are_closed_and_their_ground_is_the_floor():
    for rgb, depth, labels, camera, pose in islice(stills(0, indoors=True), 10):
        assert (rgb.dtype, depth.dtype, labels.dtype) == (np.uint8, np.float32, np.uint8)
        assert rgb.shape == (*depth.shape, 3) == (camera.height, camera.width, 3)
        assert 40 < rgb.mean() < 200 and depth.max() < 25
        assert np.abs(world_points(depth, camera, pose, labels == GROUND)[:, 2]).max(initial=0) < 0.01


def test_streets_show_every_label_and_a_seed_repeats():
    pictures = list(islice(stills(0, indoors=False), 4))
    assert set(np.concatenate([np.unique(still.labels) for still in pictures])) == {OTHER, GROUND, SKY, CAN_MOVE}
    for still in pictures:
        np.testing.assert_array_equal(still.labels == SKY, np.isposinf(still.depth))
    np.testing.assert_array_equal(next(stills(0, indoors=False)).rgb, pictures[0].rgb)


def test_near_stills_mostly_look_down_and_some_show_little_but_floor():
    pictures = list(islice(near_stills(0), 16))
    assert np.median([each.world_from_camera[2, 2] for each in pictures]) < -0.2
    assert max((each.labels == GROUND).mean() for each in pictures) > 0.7
    assert all(np.isfinite(each.depth).mean() > 0.99 for each in pictures)


def test_a_library_model_gets_its_catalogue_size_with_z_up(tmp_path):
    pytest.importorskip("trimesh")
    entry = {"name": "Desk", "category": "Office", "model": "/desk/desk.obj", "width": 160, "depth": 80, "height": 75}
    with zipfile.ZipFile(tmp_path / "office.sh3f", "w") as archive:
        archive.writestr("PluginFurnitureCatalog.properties", "".join(f"{k}#1={v}\n" for k, v in entry.items()))
        archive.writestr("desk/desk.mtl", "newmtl red\nKd 0.8 0.2 0.2\n")
        archive.writestr("desk/desk.obj", "mtllib desk.mtl\nusemtl red\nv 9 0 0\nv 0 9 0\nv 0 0 9\nf 1 2 3\n")
    (desk,) = load_library(tmp_path).models["table"]
    (part,) = desk.parts
    corners = [[-0.4, 0.8, 0], [-0.4, -0.8, 0.75], [0.4, -0.8, 0]]
    np.testing.assert_allclose(part.mesh.vertices[:, :3], corners, atol=1e-6)
    np.testing.assert_allclose(part.material.colour, [204, 51, 51])
    assert desk.shelves == [0.75]


def test_a_folder_without_a_library_is_refused(tmp_path):
    with pytest.raises(InputError, match="sh3f"):
        load_library(tmp_path)
