import threading

from bot0_dagster.common.semaphore import RevocableSemaphore


def test_a_full_semaphore_revokes_only_its_oldest_permit():
    semaphore = RevocableSemaphore(2)
    with semaphore.acquire() as first, semaphore.acquire() as second, semaphore.acquire() as third:
        assert [permit.done() for permit in (first, second, third)] == [True, False, False]


def test_a_recent_permit_is_awaited_and_not_revoked():
    semaphore, acquired = RevocableSemaphore(1, min_hold_seconds=600), threading.Event()

    def acquire_permit():
        with semaphore.acquire():
            acquired.set()

    with semaphore.acquire():
        threading.Thread(target=acquire_permit).start()
        assert not acquired.wait(0.1)
    assert acquired.wait(30)
