"""`python -m wavefeed`."""

from wavefeed.cli.main import main

main()
