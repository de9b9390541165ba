import pytest

from cupdisc.batch import segmentation_task


@pytest.mark.parametrize(
    ("model", "device", "expected"),
    [("cross_camera_unet", None, "cpu"), ("cross_camera_unet", "cuda", "cuda:1"), ("eega_mamba", None, "cuda:1")],
)
def test_a_rank_takes_its_gpu_only_if_a_single_process_would(model, device, expected, monkeypatch, tmp_path):
    for name, value in {"WORLD_SIZE": "4", "RANK": "3", "LOCAL_RANK": "3"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("cupdisc.inference.devices.has_gpu", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    tasks = []
    monkeypatch.setattr(segmentation_task, "run_batch", lambda task, *_: tasks.append(task))
    segmentation_task.segment_photos(["photos"], tmp_path, model=model, device=device)
    assert [task._make_pipeline().device for task in tasks] == [expected]
