from eddycast.cli import main

raise SystemExit(main())
