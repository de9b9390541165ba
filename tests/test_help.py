"""The command list of `cupdisc --help`, and what `cupdisc demo` prints."""

import pkgutil
import re
import shlex

import pytest

from cupdisc import commands
from cupdisc.__main__ import build_parser, main
from cupdisc.results.table import read_table

COMMAND_NAMES = [module_info.name.replace("_", "-") for module_info in pkgutil.iter_modules(commands.__path__)]


def test_every_command_is_listed_in_the_order_of_use_with_a_valid_example():
    parser = build_parser()
    examples = [shlex.split(line) for line in re.findall(r"\$ cupdisc (.*)", parser.format_help())]
    names = [example[0] for example in examples]
    assert sorted(names) == sorted(COMMAND_NAMES)
    workflow = [name for name in ("demo", "segment", "review", "finetune", "study") if name in names]
    assert names[: len(workflow)] == workflow
    for example in examples:
        assert parser.parse_args(example).run.__module__ == f"cupdisc.commands.{example[0].replace('-', '_')}"


def test_the_help_of_a_command_ends_with_its_example(capsys):
    with pytest.raises(SystemExit):
        main(["segment", "--help"])
    assert capsys.readouterr().out.endswith("cupdisc segment photos --out results\n")


def test_demo_prints_the_ratio_of_its_table(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path)]) == 0
    (row,) = read_table(tmp_path / "measurements.csv")
    vcdr, low, high = (f"{float(row[column]):.2f}" for column in ("vcdr", "vcdr_low", "vcdr_high"))
    assert capsys.readouterr().out.endswith(f"cup-to-disc ratio: {vcdr} (90% interval {low} to {high})\n")
