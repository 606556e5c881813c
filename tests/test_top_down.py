import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from harbatch.pose import boxes
from harbatch.pose.topdown import darknet, estimator, examples, transformer, yolov3
from harbatch.pose.topdown.darknet import Darknet, Head
from harbatch.video.frame import Frame

MAPS = torch.tensor([[[0.9, 0.2, 0.1], [-0.15, 1.1, -0.05]]], dtype=torch.float64)


def test_the_standard_yolov3_has_its_published_size_and_the_separable_one_less():
    def size(**separable):
        with torch.device("meta"):
            network = Darknet(yolov3.layers_of("darknet53", classes=80, **separable))
        return sum(parameter.numel() for parameter in network.parameters())

    assert size(separable_backbone=False, separable_head=False) == 61_949_149
    assert size() < size(separable_backbone=False) < 0.8 * 61_949_149


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("filters=3", "line 1"),
        ("[convolutional]\nsize=1", "layer 0.*no filters"),
        ("[route]\nlayers=4", "earlier layers"),
        ("[lstm]", "expected the layers of"),
        ("[net]\n[dropout]", r"no \[yolo\]"),
    ],
)
def test_a_wrong_cfg_is_explained(text, message):
    with pytest.raises(ValueError, match=message):
        Darknet(darknet.parse(text))


def test_maps_that_minimise_the_loss_decode_to_the_boxes():
    heads = [Head(np.array([[30, 60], [90, 40]]), 1.0)]
    truth = np.array([[10.0, 20, 45, 100], [50, 70, 125, 105]])
    maps = torch.zeros(1, 12, 4, 4, requires_grad=True)
    optimiser = torch.optim.Adam([maps], 0.1)
    for _ in range(200):
        optimiser.zero_grad()
        yolov3.loss([maps], heads, 128, [truth], [np.zeros((0, 4))]).backward()
        optimiser.step()
    found = yolov3.Decoder(heads)([maps.detach().numpy()[0]], (128, 128))
    found = found[found[:, 4] > 0.8]
    assert len(found) == 2
    assert boxes.overlaps(truth, found).max(1).min() > 0.97


def test_the_transformer_and_its_inverse_undo_each_other():
    points = torch.tensor([[[0.2, -0.1], [-0.3, 0.25]]], dtype=torch.float64)
    undo = transformer.inverse(MAPS)
    assert torch.allclose(transformer.moved(transformer.moved(points, MAPS), undo), points)
    heat = estimator.bumps(points, torch.zeros(64, 48, dtype=torch.float64))
    there = transformer.warped(heat, MAPS)
    assert torch.allclose(transformer.moved(estimator.summits(there)[0], MAPS), points, atol=0.005)
    assert (transformer.warped(there, undo) - heat).abs().max() < 0.12  # two bilinear blurs


def test_gradients_pass_through_the_transformer_and_its_inverse():
    pictures = torch.rand(1, 2, 6, 5, dtype=torch.float64, generator=torch.manual_seed(0))

    def round_trip(pictures, maps):
        return transformer.warped(transformer.warped(pictures, maps), transformer.inverse(maps))

    assert torch.autograd.gradcheck(
        round_trip, (pictures.requires_grad_(), (MAPS + 0.00123).requires_grad_())
    )


def test_the_parallel_branch_teaches_only_the_transformer():
    torch.manual_seed(0)
    model = estimator.TopDown((96, 128), has_transformer=True)
    pictures, _ = model.framed(torch.randint(256, (2, 128, 96, 3), dtype=torch.uint8))
    before = {name: value.clone() for name, value in model.pyramid.state_dict().items()}
    estimator.Learning(model, True).parallel(pictures, torch.full((2, 17, 3), 0.5)).backward()
    assert model.localiser.regress.bias.grad.abs().min() > 0
    assert all(parameter.grad is None for parameter in model.pyramid.parameters())
    assert all(torch.equal(before[name], now) for name, now in model.pyramid.state_dict().items())


def test_hard_mining_learns_from_the_worst_eight():
    losses = torch.arange(17.0, requires_grad=True)
    estimator.mined(losses, estimator.HARD_JOINTS).backward()
    assert losses.grad.nonzero().flatten().tolist() == list(range(9, 17))


@settings(max_examples=30)
@given(st.integers(0, 10**6))
def test_augmented_labels_stay_on_what_they_label(seed):
    picture, joints = np.zeros((200, 300, 3), np.uint8), np.zeros((1, 17, 3))
    picture[60:140, 100:140, 2] = 255
    picture[88:93, 108:113, 0], joints[0, 9] = 255, (110, 90, 1)
    image = examples.Labelled("", None, np.array([[100.0, 60, 140, 140]]), joints, np.zeros((0, 4)))
    frame, random = Frame.of(picture), np.random.default_rng(seed)
    crop, seen, _ = examples.for_estimator(frame, image, 0, (96, 128), random)
    if seen[:, 2].all():  # a crop of nobody
        assert crop.max() < 200
    else:
        (joint,) = np.flatnonzero(seen[:, 2])
        red, blue = (np.argwhere(crop[..., n] > 128).mean(0)[::-1] for n in (0, 2))
        assert (seen[joint, :2] + 1) / 2 * (96, 128) == pytest.approx(red, abs=1)
        across, down = np.array([[1, 1], [1, -1]]) @ (red - blue)
        assert joint == (9 if across + down < 0 else 10)  # the left wrist, or in a mirror the right
    square, (box,), _ = examples.for_detector(frame, image, 128, random)
    rows, columns = np.nonzero(square[..., 2] > 200)
    assert box == pytest.approx([columns.min(), rows.min(), columns.max(), rows.max()], abs=2.5)
