import sys

from pedecure.cli.main import main

sys.exit(main())
