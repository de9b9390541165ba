"""Make one of the papers' ablation tables, cross-validated or on one split.

optimodnet: with and without channel attention and grouped-query attention.
pyramid_weights: OptiModNet's four settings of λ.
eega_mamba: from VM-UNet to EEGA-VMUNet, in six steps.

`--overlay paper` trains by the paper's recipe. The same command resumes a run that was stopped.
"""

from __future__ import annotations

import argparse

from cupdisc.commands.cross_validate import add_experiment_arguments, cross_validate_models


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", choices=("optimodnet", "pyramid_weights", "eega_mamba"), help="which table")
    add_experiment_arguments(parser)


def run_command(arguments: argparse.Namespace) -> None:
    from cupdisc.experiments.training_config import ABLATIONS

    cross_validate_models(ABLATIONS[arguments.table], arguments)
