import threading
from functools import partial

from monolift.serving.admission import MAX_BYTES, MAX_LIVE, Admission


def opened():
    admission = Admission()
    assert not admission.admit(print, 1, False)
    admission.is_open = True
    return admission


def test_each_lane_is_bounded_by_count_and_by_bytes():
    admission, gate = opened(), threading.Event()
    live = [admission.admit(gate.wait, 1, False) for _ in range(MAX_LIVE + 1)]
    batch = [admission.admit(gate.wait, size, True) for size in (MAX_BYTES - 1, 2, 1)]
    assert admission.seconds_stuck > 0
    gate.set()
    admission.finish()
    assert (live, batch) == ([True] * MAX_LIVE + [False], [True, False, True])
    assert admission.seconds_stuck == 0


def test_live_requests_get_the_network_before_batch_ones_that_came_first():
    admission, order = opened(), []

    def work(is_batch):
        with admission.turn(is_batch):
            order.append(is_batch)

    with admission.turn(False):
        for is_batch in [True] * 4 + [False] * 4:
            admission.admit(partial(work, is_batch), 1, is_batch)
    admission.finish()
    assert order == [False] * 4 + [True] * 4
