"""The `cupdisc` command: one subcommand per module of `cupdisc.commands`."""

from __future__ import annotations

import argparse
import importlib
import logging
import pkgutil
import sys
import textwrap
from collections.abc import Sequence

import cupdisc
from cupdisc import commands
from cupdisc.console import log_to_console
from cupdisc.errors import ERROR_PREFIX, InputError
from cupdisc.extras import MONAI_EXTRA_MODULES, MissingExtraError

logger = logging.getLogger("cupdisc")  # `__name__` is "__main__" under `python -m cupdisc`

_HELP_WIDTH = 79
_HELP_INDENT = 18


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of the command line, with one subparser per module of `cupdisc.commands`."""
    parser = argparse.ArgumentParser(
        prog="cupdisc",
        description=cupdisc.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"cupdisc {cupdisc.__version__}")
    subparsers = parser.add_subparsers(
        required=True, metavar="COMMAND", help="see below; `cupdisc COMMAND --help` lists its options"
    )
    modules = {
        module_info.name.replace("_", "-"): importlib.import_module(f"{commands.__name__}.{module_info.name}")
        for module_info in pkgutil.iter_modules(commands.__path__)
    }
    listed_names = {name for examples in commands.EXAMPLES.values() for name in examples}
    sections = commands.EXAMPLES | {"other commands": {name: "--help" for name in modules if name not in listed_names}}
    section_texts = []
    for title, examples in sections.items():
        entries = []
        for name in filter(modules.__contains__, examples):
            description, example = modules[name].__doc__ or "", f"cupdisc {name} {examples[name]}".strip()
            subparser = subparsers.add_parser(
                name,
                description=description,
                epilog=f"example:\n  {example}",
                formatter_class=argparse.RawDescriptionHelpFormatter,
                allow_abbrev=False,
            )
            modules[name].add_arguments(subparser)
            subparser.set_defaults(run=modules[name].run_command)
            entries.append(_format_help_entry(name, description.partition("\n")[0], example))
        if entries:
            section_texts.append("\n".join([f"{title}:", *entries]))
    parser.epilog = "\n\n".join(section_texts)
    return parser


def _format_help_entry(name: str, summary: str, example: str) -> str:
    indent = " " * _HELP_INDENT
    text = textwrap.fill(
        summary, _HELP_WIDTH, initial_indent=f"  {name} ".ljust(_HELP_INDENT), subsequent_indent=indent
    )
    return f"{text}\n{indent}$ {example}"


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand and return its exit status.

    Args:
        argv: the arguments after the program name; by default `sys.argv[1:]`.
    """
    arguments = build_parser().parse_args(argv)
    with log_to_console():
        try:
            arguments.run(arguments)
        except (InputError, OSError) as error:
            logger.error("%s%s", ERROR_PREFIX, error)
            return 1
        except ModuleNotFoundError as error:
            if error.name not in MONAI_EXTRA_MODULES:
                raise
            logger.error("%s%s", ERROR_PREFIX, MissingExtraError("this command", error.name))
            return 1
        except KeyboardInterrupt:
            logger.error("cupdisc: interrupted")
            return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
