"""The values that distinguish the shipped bundles. After an edit, run tools/generate_configs.py."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from cupdisc.inference.config import BundleKind

type Config = dict[str, Any]

CHANGELOG = {
    "0.5.0": "The same weights",
    "0.4.0": "The same weights",
    "0.3.0": "The same weights",
    "0.2.3": "The same weights",
    "0.2.2": "The same weights",
    "0.2.1": "The same weights",
    "0.2.0": "The same weights",
    "0.1.0": "First version",
}

TRAINING_DEFAULTS: Config = {
    "epochs": 100,
    "fine_tune": False,
    "batch_size": 32,
    "learning_rate": 0.002,
    "encoder_rate": 1.0,
    "weight_decay": 0.05,
    "schedule": "cosine",
    "warmup": 0.03,
    "clip": 0.0,
    "keep": "last",
    "views": 1,
    "plain_views": 0,
    "balance": 0.5,
    "min_steps": 10,
    "oversize": 1.5,
    "val_interval": 1,
    "mixed_precision": True,
    "seed": 0,
}


@dataclass(frozen=True)
class BundleRecipe:
    """What distinguishes one bundle's configs.

    Attributes:
        kind: the bundle's kind.
        model: the top-level ids that train.json and inference.json share, up to `network_def`.
        training: the top-level ids of train.json that differ from or add to `TRAINING_DEFAULTS`.
        loss: the `loss` of train.json.
        augmentations: the `augmentations` of train.json.
        inference: the settings that only inference.json has.
        metadata: the entries of metadata.json that describe the model.
        packages: the versions of the packages that only this bundle requires.
        changelog: the entries that differ from `CHANGELOG`.
        overlays: the content of each overlay, by its name.
        has_fixed_export_shape: whether the ONNX export needs a batch of two to keep that axis dynamic.
    """

    kind: BundleKind
    model: Config
    training: Config
    loss: Config
    augmentations: list[Config]
    inference: Config
    metadata: Config
    packages: dict[str, str] = field(default_factory=dict)
    changelog: dict[str, str] = field(default_factory=dict)
    overlays: dict[str, Config] = field(default_factory=dict)
    has_fixed_export_shape: bool = False


def build_component(target: str, **arguments: Any) -> Config:
    """Return the config that makes MONAI call `target` with `arguments`."""
    return {"_target_": target, **arguments}


def reference_ids(*ids: str) -> Config:
    """Return arguments that each reference the top-level id of the same name."""
    return {name: f"@{name}" for name in ids}


def _build_transform(name: str, **arguments: Any) -> Config:
    return build_component(f"cupdisc.transforms.{name}", **arguments)


def _build_segmenter_augmentations(overexposure: float = 1.0, **warp_arguments: Any) -> list[Config]:
    warp = {"rotate": 0.5, "degrees": 30, "zoom": 1.22, "stretch": 1.15, "shift": 0.07, "elastic": 0.3}
    return [
        _build_transform("warps.RandWarpd", size="@image_size", **warp | warp_arguments),
        _build_transform("camera.RandColourd", strength="@colour_strength", overexposure=overexposure),
        _build_transform("camera.RandLightingd"),
        _build_transform("camera.RandFocusd"),
        _build_transform("camera.RandNoised"),
        _build_transform("clutter.RandEdgesd"),
    ]


def _build_baseline_overlay(target: str, **arguments: Any) -> Config:
    network = build_component(target, spatial_dims=2, in_channels=3, out_channels=2, **arguments)
    return {"pretrained": False, "network_def": network}


def _describe_segmenter(name: str, method: str, reference: str, **scores: tuple[float, float, float]) -> Config:
    """Return a segmenter's metadata; `scores` has the disc Dice, cup Dice and vCDR error of each test split."""
    return {
        "name": f"{name} optic disc and cup segmenter",
        "task": "Optic disc and cup segmentation",
        "description": (
            "Segments the optic disc and cup in a colour fundus photo and measures the cup-to-disc ratio, "
            f"with {method}"
        ),
        "label_classes": "0 background, 1 rim, 2 cup",
        "pred_classes": (
            "The network gives a pair of logit channels, disc (cup included) and cup, for each grading convention, or "
            "one pair; postprocessing makes them a mask of 0 background, 1 rim, 2 cup"
        ),
        "eval_metrics": {
            f"{dataset}_test_{metric}": value
            for dataset, values in scores.items()
            for metric, value in zip(("disc_dice", "cup_dice", "vcdr_error"), values, strict=True)
        },
        "references": [reference],
    }


_SEGMENTER_DEFAULTS: Config = {"view": "disc", "crop_scale": 1.6, "enhance": False, "conventions": [], "consensus": {}}
_SEGMENTER_INFERENCE: Config = {"mirror": True, "recrop": True}
_PAPER_NETWORK_TRAINING: Config = {"batch_size": 16, "learning_rate": 0.001, "clip": 1.0, "colour_strength": 0.7}
_PAPER_NETWORK_CHANGELOG = {"0.5.0": "Fine-tuned on all seven training sets; a fitted interval"}
_PAPER_RECIPE: Config = {
    "batch_size": 8,
    "learning_rate": 0.001,
    "warmup": 0.0,
    "clip": 0.0,
    "balance": 0.0,
    "min_steps": 1,
    "oversize": 1.0,
}

RECIPES = {
    "cross_camera_unet": BundleRecipe(
        kind="segmenter",
        model={
            "image_size": 160,
            **_SEGMENTER_DEFAULTS,
            "conventions": ["refuge", "drishti", "origa", "papila", "g1020"],
            "consensus": {"drishti": 0.5, "papila": 0.5},
            "standardize": True,
            "encoder": "mobilenetv4_conv_small",
            "channels": 48,
            "network_def": build_component(
                "cupdisc.networks.pyramid_unet.PyramidUNet",
                **reference_ids("encoder", "channels", "conventions", "standardize"),
            ),
        },
        training={"batch_size": 16, "colour_strength": 1.0, "bulge": 0.0, "pretrained": True},
        loss=build_component("cupdisc.losses.segmentation.BceDiceLoss"),
        augmentations=_build_segmenter_augmentations(overexposure=0.1, bulge="@bulge"),
        inference=_SEGMENTER_INFERENCE | {"interval_base": 0.0239, "interval_slope": 3.902, "max_uncertainty": 0.065},
        metadata=_describe_segmenter(
            "Cross-camera",
            "a MobileNetV4 encoder under a feature-pyramid decoder",
            "Qin et al. MobileNetV4: Universal Models for the Mobile Ecosystem. ECCV 2024.",
            # Under the default convention, `consensus`.
            refuge=(0.956, 0.9026, 0.036),
            drishti=(0.9755, 0.893, 0.062),
            origa=(0.9571, 0.8657, 0.074),
            papila=(0.9616, 0.7122, 0.096),
        ),
        packages={"timm": "1.1.0"},
        changelog={
            "0.5.0": "The same weights; a refitted interval",
            "0.3.0": "Retrained with ORIGA, PAPILA and G1020, with one output pair per grading convention",
        },
        overlays={
            "attention_unet": _build_baseline_overlay(
                "AttentionUnet", channels=[16, 32, 64, 128, 256], strides=[2, 2, 2, 2]
            ),
            "dinov2": {
                "encoder": "vit_small_patch14_dinov2.lvd142m",
                "network_def#_target_": "cupdisc.networks.vit_segmenter.ViTSegmenter",
                "epochs": 6,
                "batch_size": 8,
                "encoder_rate": 0.02,
            },
            "mobilenetv3_unet": {"encoder": "mobilenetv3_large_100"},
            "unet": _build_baseline_overlay("BasicUNet", features=[16, 32, 64, 128, 256, 16], norm="batch", act="relu"),
            "unetr": {"learning_rate": 0.0005}
            | _build_baseline_overlay("UNETR", img_size="@image_size", hidden_size=192, mlp_dim=768, num_heads=6),
        },
    ),
    "disc_localiser": BundleRecipe(
        kind="localiser",
        model={"image_size": 160, "enhance": False, "network_def": build_component("cupdisc.networks.yolov10.YOLOv10")},
        training={"batch_size": 64, "schedule": "linear", "clip": 10.0, "oversize": 2.5},
        loss=build_component("cupdisc.losses.detection.YOLOv10Loss"),
        augmentations=[
            _build_transform("warps.RandFieldOfViewd", size="@image_size"),
            _build_transform("clutter.RandClutterd", prob=0.45),
            _build_transform("clutter.RandFieldEdged"),
            _build_transform("clutter.RandNoDiscd", prob=0.1),
            _build_transform("clutter.RandSurroundd", prob=0.12),
            _build_transform("camera.RandColourd", strength=1.2, grey=0.08, overexposure=0.3),
            _build_transform("camera.RandLightingd", shading=0.6, haze=0.6),
            _build_transform("camera.RandUnderexposured"),
            _build_transform("camera.RandFocusd", prob=0.3, shrink=3),
            _build_transform("camera.RandNoised"),
            _build_transform("clutter.RandEdgesd", prob=0.3),
        ],
        inference={"threshold": 0.15},
        metadata={
            "name": "Optic disc localiser",
            "task": "Optic disc localisation",
            "description": "Finds the optic disc in a colour fundus photo with YOLOv10-N",
            "label_classes": "The tight box of the disc",
            "pred_classes": (
                "The network gives left, top, right, bottom and score for each anchor point; postprocessing keeps the "
                "best box"
            ),
            "eval_metrics": {
                "refuge_test_map50": 1.0,
                "refuge_test_box_iou": 0.8784,
                "drishti_test_map50": 1.0,
                "drishti_test_box_iou": 0.9027,
            },
            "references": ["Wang et al. YOLOv10: Real-Time End-to-End Object Detection. NeurIPS 2024."],
        },
        changelog={"0.4.0": "Trained further with ORIGA, PAPILA and G1020, and with dark, hazy and cut-off discs"},
    ),
    "retina_landmarks": BundleRecipe(
        kind="landmark model",
        model={
            "image_size": 160,
            "field_scale": 8.0,
            "channels": 32,
            "network_def": build_component("cupdisc.networks.polar_net.PolarNet", channels="@channels"),
        },
        training={"epochs": 30, "learning_rate": 0.005, "balance": 0.0, "mixed_precision": False},
        loss=build_component("cupdisc.losses.landmarks.LandmarkLoss"),
        augmentations=[
            _build_transform("candidates.RandCandidated", size="@image_size", field_scale="@field_scale"),
            _build_transform("camera.RandColourd", prob=0.6, grey=0.12),
            _build_transform("camera.RandLightingd", prob=0.3, shading=0.6, haze=0.5),
            _build_transform("camera.RandUnderexposured", prob=0.15),
            _build_transform("camera.RandFocusd", prob=0.3, shrink=4),
            _build_transform("camera.RandNoised", prob=0.15, std=0.015),
            _build_transform("candidates.RandNarrowFieldd", field_scale="@field_scale"),
            _build_transform("clutter.RandSurroundd", prob=0.06),
        ],
        inference={},
        metadata={
            "name": "Retina landmarks",
            "task": "Fovea localisation",
            "description": "Finds the fovea's direction and position from the optic disc, and checks that it is a disc",
            "label_classes": "The fovea's position, or the side of the disc on which it lies",
            "pred_classes": (
                "The network gives a logit for the disc, and one for the fovea in each cell of a polar grid; "
                "postprocessing gives the eye, the photo's rotation and the fovea's position"
            ),
            "eval_metrics": {"refuge_validation_fovea_within_half_diameter": 1.0, "origa_test_eye_accuracy": 0.9937},
            "references": ["Esteves et al. Polar Transformer Networks. ICLR 2018."],
        },
        changelog={"0.5.0": "The same weights", "0.4.0": "First version"},
    ),
    "eega_mamba": BundleRecipe(
        kind="segmenter",
        model={
            "image_size": 128,
            **_SEGMENTER_DEFAULTS,
            "width": 32,
            "variant": "eega_msloss",
            "network_def": build_component(
                "cupdisc.networks.eega_vmunet.EEGAVMUNet", **reference_ids("width", "variant")
            ),
        },
        training=_PAPER_NETWORK_TRAINING,
        loss=build_component("cupdisc.losses.multiscale.MultiScaleLoss"),
        augmentations=_build_segmenter_augmentations(),
        inference=_SEGMENTER_INFERENCE | {"interval_base": 0.1057, "interval_slope": 3.509},
        metadata=_describe_segmenter(
            "EEGA-VMUNet",
            "EEGA-VMUNet",
            "EEGA-VMUNet. BMC Ophthalmology. doi:10.1186/s12886-026-05371-x.",
            refuge=(0.9537, 0.8837, 0.04),
            drishti=(0.9716, 0.88, 0.062),
            origa=(0.9473, 0.8559, 0.077),
            papila=(0.9513, 0.7615, 0.069),
        ),
        packages={"numba": "0.68.1"},
        changelog=_PAPER_NETWORK_CHANGELOG,
        overlays={
            "paper": {
                "width": 96,
                "image_size": 256,
                "enhance": True,
                "epochs": 100,
                **_PAPER_RECIPE,
                "weight_decay": 0.01,
                "views": 3,
                "plain_views": 1,
                "augmentations": [
                    _build_transform("warps.RandWarpd", size="@image_size", elastic=0.3),
                    _build_transform("stain.RandStainNAd", photos="$@train#dataset.photos()"),
                    _build_transform("camera.RandNoised"),
                    _build_transform("cutmix.RandCutMixd"),
                ],
            },
            "vmunet": {"variant": "vmunet"},
        },
        has_fixed_export_shape=True,
    ),
    "optimodnet": BundleRecipe(
        kind="segmenter",
        model={
            "image_size": 256,
            **_SEGMENTER_DEFAULTS,
            "grouped_query": True,
            "channel_attention": True,
            "network_def": build_component(
                "cupdisc.networks.optimodnet.OptiModNet", **reference_ids("grouped_query", "channel_attention")
            ),
        },
        training=_PAPER_NETWORK_TRAINING | {"weight_decay": 0.01, "pyramid_weights": [0.2, 0.3, 0.5, 1]},
        loss=build_component("cupdisc.losses.pyramid.AggregatedPyramidLoss", weights="@pyramid_weights"),
        augmentations=_build_segmenter_augmentations(),
        inference=_SEGMENTER_INFERENCE | {"interval_base": 0.2635, "interval_slope": 2.464},
        metadata=_describe_segmenter(
            "OptiModNet",
            "OptiModNet",
            "Ghosh, Roy, Das, Santra. OptiModNet: A UNet-Transformer Hybrid with Grouped-Query and Channel Attention "
            "for Optic Disc and Cup Segmentation. arXiv:2608.18516.",
            refuge=(0.9547, 0.88, 0.038),
            drishti=(0.9698, 0.8746, 0.062),
            origa=(0.9501, 0.8641, 0.074),
            papila=(0.951, 0.7394, 0.062),
        ),
        changelog=_PAPER_NETWORK_CHANGELOG,
        overlays={
            "paper": {
                "view": "whole",
                "epochs": 50,
                **_PAPER_RECIPE,
                "weight_decay": 0.0,
                "schedule": "constant",
                "keep": "best",
                "augmentations": [],
            }
        },
    ),
}
