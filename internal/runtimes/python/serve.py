"""The built-in Python runtime. Its arguments are further site-packages directories."""

import os
import site
import sys

if __name__ == "__main__":
    for directory in sys.argv[1:]:
        site.addsitedir(directory)
    sys.path.insert(0, os.path.dirname(__file__))
    from tenon_runtime.main import main

    del sys.path[0]
    main()
