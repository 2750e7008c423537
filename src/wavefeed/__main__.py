"""`python -m wavefeed`."""

from wavefeed.tools.cli.main import main

main()
