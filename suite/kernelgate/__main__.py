"""`python -m kernelgate`."""

from kernelgate.cli.main import main

raise SystemExit(main())
