"""Ctrl-C at a safe moment."""

import signal
import threading
from typing import Self


class HeldInterrupt:
    """Raises Ctrl-C when the block ends, so that it leaves nothing half updated. A second one is raised at once."""

    asked = False  # whether the user has asked to stop

    def __enter__(self) -> Self:
        usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        self._holding = usual and threading.current_thread() is threading.main_thread()
        if self._holding:
            signal.signal(signal.SIGINT, self._hold)
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if self._holding:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if self.asked and error is None:
            raise KeyboardInterrupt

    def _hold(self, *_: object) -> None:
        if self.asked:
            raise KeyboardInterrupt
        self.asked = True
