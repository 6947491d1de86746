"""Who hears a command's events."""

import threading
import warnings

import pytest

from harness import events
from harness.errors import Cancelled


def test_without_a_listener_a_warning_is_pythons_and_progress_is_silent():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        events.inform("Reading")
        events.warn("Check the units")
    assert [(warning.category, str(warning.message)) for warning in caught] == [
        (events.CommandWarning, "Check the units")
    ]


def test_a_listener_hears_only_its_own_thread():
    heard_here = []
    heard_there = []

    def command_there():
        with events.listening(heard_there.append):
            events.inform("there")

    with events.listening(heard_here.append):
        thread = threading.Thread(target=command_there)
        thread.start()
        thread.join()
        events.inform("here")
    assert (heard_here, heard_there) == ([events.Message("here")], [events.Message("there")])


def test_an_inner_block_keeps_the_outer_listener_and_cancel_that_it_does_not_replace():
    heard = []
    cancel = threading.Event()
    with events.listening(heard.append, cancel), events.listening(None):
        events.inform("heard")
        events.stop_if_cancelled()
        cancel.set()
        with pytest.raises(Cancelled):
            events.stop_if_cancelled()
    events.stop_if_cancelled()
    assert heard == [events.Message("heard")]
