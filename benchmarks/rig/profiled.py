"""`toolhop serve` under cProfile, from SIGUSR1 until SIGUSR2. The argument names the output."""

import cProfile
import signal
import sys
from pathlib import Path

from toolhop.cli import main

if __name__ == "__main__":
    file = Path(sys.argv[1])
    profile = cProfile.Profile(builtins=False)  # C functions count toward their callers.

    def stop(*_: object) -> None:
        profile.dump_stats(draft := file.with_suffix(".part"))
        draft.rename(file)

    signal.signal(signal.SIGUSR1, lambda *_: profile.enable())
    signal.signal(signal.SIGUSR2, stop)
    sys.argv[1:] = ["serve"]
    main()
