"""The two ways in which MONAI runs a bundle's inference.json."""

import torch
from monai.bundle import ConfigParser, run

from cupdisc.inference.bundles import Bundle


def run_bundle(bundle, photo_directory, output_directory, **overrides):
    """Do what `python -m monai.bundle run` does."""
    run(
        config_file=str(bundle / "configs" / "inference.json"),
        logging_file=False,
        dataset_dir=str(photo_directory),
        output_dir=str(output_directory),
        **overrides,
    )


def run_like_monai_label(bundle, photo_path):
    """Return the data after the only parts that MONAI Label runs. The network keeps its initial weights."""
    parser = ConfigParser(Bundle(bundle).config | {"bundle_root": str(bundle), "device": "cpu"})
    data = {"image": str(photo_path)}
    for transform in parser.get_parsed_content("preprocessing").transforms:
        data = transform(data)
    inferer, network = parser.get_parsed_content("inferer"), parser.get_parsed_content("network_def")
    with torch.no_grad():
        data["pred"] = inferer(data["image"][None].to(torch.device("cpu")), network)[0]
    for transform in parser.get_parsed_content("postprocessing").transforms:
        data = transform(data)
    return data
