"""The built-in Python runtime.

Its arguments are further site-packages directories, and last --parent if it is to fork instances.
"""

import os
import site
import sys

if __name__ == "__main__":
    is_parent = sys.argv[-1] == "--parent"
    if is_parent:
        sys.argv.pop()
    for directory in sys.argv[1:]:
        site.addsitedir(directory)
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path.insert(0, here)
    from tenon_runtime.main import prepare, serve

    sys.path[:] = [entry for entry in sys.path if entry != here]  # Without -I, Python has added it too.
    prepared = prepare(rehearse=is_parent)
    if is_parent:
        from tenon_runtime.parent import fork_instances

        fork_instances()
    serve(prepared)
