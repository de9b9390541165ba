"""One module per subcommand, with `add_arguments(parser)` and `run_command(arguments)`; its docstring is its help.

Every module here is imported on each start, also in a plain install, so each imports its implementation inside
`run_command`.
"""

EXAMPLES = {
    "from photos to a study": {
        "demo": "",
        "segment": "photos --out results",
        "review": "results",
        "finetune": "results --out my_model",
        "study": 'results --pattern "{patient}_{eye}_{visit}" --out study',
        "measure": "masks --photos photos --out measured",
    },
    "training and comparing models": {
        "prepare": "folders photos --masks masks --out dataset",
        "label": "photos",
        "teach": "dataset --teacher my_model --unlabelled photos --out taught",
        "evaluate": "dataset --model cross_camera_unet my_model --out report",
        "cross-validate": "dataset --model optimodnet --by-camera --out cameras",
        "ablate": "optimodnet dataset --out ablation",
        "calibrate": "dataset cameras --bundle my_model",
        "pack": "my_model --out zips",
    },
}
"""The sections of `cupdisc --help`: each command in the order of use, with the arguments of an example."""
