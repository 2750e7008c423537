"""A pytest plugin for environments without extras or peers: tests that need one of those are skipped."""

import re

import pytest

_LACKS_PACKAGE = re.compile(r"No module named '(?!wavefeed)|or wavefeed with its `\w+` extra")


def _skipping(report):
    if report.failed and (found := _LACKS_PACKAGE.search(report.longreprtext)):
        report.outcome, report.longrepr = "skipped", (report.nodeid, 0, found.string[found.start() :].splitlines()[0])
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _skipping((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _skipping((yield))
