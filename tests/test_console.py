import logging

from cupdisc.__main__ import main
from cupdisc.commands import demo
from cupdisc.console import log_to_console

logger = logging.getLogger("cupdisc.example")


def log_each_level(arguments=None):
    logger.debug("detail")
    logger.info("progress")
    logger.warning("problem")


def test_repeated_commands_log_each_message_once_to_the_stream_of_its_level(monkeypatch, capsys):
    monkeypatch.setattr(demo, "run_command", log_each_level)
    for _ in range(2):
        assert main(["demo"]) == 0
        assert capsys.readouterr() == ("progress\n", "problem\n")


def test_nesting_and_a_root_handler_do_not_duplicate_messages(monkeypatch, capsys):
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler()])
    with log_to_console(), log_to_console():
        log_each_level()
    assert capsys.readouterr() == ("progress\n", "problem\n")


def test_the_logger_is_restored_afterwards():
    package_logger = logging.getLogger("cupdisc")
    before = (list(package_logger.handlers), package_logger.level, package_logger.propagate)
    with log_to_console():
        pass
    assert (package_logger.handlers, package_logger.level, package_logger.propagate) == before
