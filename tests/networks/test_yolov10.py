import pytest
import torch

from cupdisc.networks.yolov10 import YOLOv10, decode_boxes, flatten_levels


def count_parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


def test_parameter_counts():
    network = YOLOv10()
    assert count_parameters(network) == 2_707_414
    assert count_parameters(network.one_to_one) == count_parameters(network.one_to_many) == 430_851


@pytest.mark.parametrize(("height", "width", "points"), [(32, 32, 21), (64, 96, 126)])
def test_any_multiple_of_32_gives_a_box_and_score_per_point(height, width, points):
    with torch.no_grad():
        detections = YOLOv10().eval()(torch.rand(2, 3, height, width))
    assert detections.shape == (2, points, 5)
    assert (detections[..., 2:4] > detections[..., :2]).all()
    assert ((detections[..., 4] > 0) & (detections[..., 4] < 1)).all()


def test_distances_are_counted_in_cells_from_the_anchor():
    levels = [torch.zeros(1, 65, 8 // step, 12 // step) for step in (1, 2, 4)]
    for side, cells in enumerate((1, 2, 3, 4)):
        levels[1][0, 16 * side + cells, 2, 3] = 100
    boxes = decode_boxes(*flatten_levels(levels))
    assert boxes[0, 96 + 2 * 6 + 3].tolist() == [56 - 16, 40 - 32, 56 + 48, 40 + 64]


def test_heads_are_initialised_equally_and_only_one_to_many_trains_the_backbone():
    network = YOLOv10()
    outputs = network(torch.rand(2, 3, 64, 64))
    torch.testing.assert_close(outputs[:3], outputs[3:])
    sum(level.square().sum() for level in outputs[3:]).backward()
    trained = {name.split(".")[0] for name, value in network.named_parameters() if value.grad is not None}
    assert trained == {"one_to_one"}


def test_scripted_network_matches():
    network, image = YOLOv10().eval(), torch.rand(3, 3, 64, 96)
    with torch.no_grad():
        torch.testing.assert_close(torch.jit.script(network)(image), network(image))
