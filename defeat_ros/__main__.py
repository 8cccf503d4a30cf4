"""`python -m defeat_ros` is the command `defeat`."""

import sys

from defeat_ros.cli.main import main

sys.exit(main())
