import numpy as np

from monolift import Camera
from monolift.core.boxes import iou_2d
from monolift.core.generated.street import CLASSES, generate


def test_a_seed_fixes_the_scene():
    (first, labels), (second, again) = generate(3), generate(3)
    assert first == second != generate(4)[0]
    assert labels.to_text() == again.to_text()


def test_labels_match_the_picture_in_another_camera():
    camera = Camera(500, 500, 300, 280, (640, 480), height=2.2)
    for seed in range(4):
        image, labels = generate(seed, camera)
        assert image.size == camera.size
        np.testing.assert_allclose(labels.bottom[:, 1], 2.2, atol=1e-5)
        scene = labels[labels.truncation == 0].to_scene(CLASSES)
        pixels = camera.project(scene.corners)
        hull = np.hstack([pixels.min(1), pixels.max(1)])
        assert (scene.box2d[:, :2] > hull[:, :2] - 0.1).all() and (
            scene.box2d[:, 2:] < hull[:, 2:] + 0.1
        ).all()
        assert np.median(iou_2d(hull, scene.box2d)) > 0.7
