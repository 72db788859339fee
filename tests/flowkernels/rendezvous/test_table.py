from collections import defaultdict

from hypothesis import given
from hypothesis import strategies as st

from flowkernels._compile import kernel
from flowkernels.rendezvous import table
from flowkernels.rendezvous.table import EMPTY, MATCHED, MESSAGE, POLL, QUEUED, RETURNED, WAITER

WITHDRAW = "withdraw"
# Few low words, so that keys share buckets; enough keys to make the table grow.
keys = st.tuples(st.integers(0, 1), st.sampled_from([0, 1, 16, -1])) | st.tuples(
    st.integers(0, 1), st.integers(0, 200)
)
steps = st.tuples(
    keys, st.sampled_from([MESSAGE, RETURNED, WAITER, POLL, WITHDRAW]), st.integers(0, 3)
)


@kernel
def exchange(queues, key, kind, payload):
    return table.exchange(queues, key, kind, payload)


@kernel
def withdraw(queues, key, ticket):
    return table.withdraw(queues, key, ticket)


@kernel
def close_and_pop(queues):
    return table.close_and_pop(queues)


@given(st.lists(steps, min_size=100, max_size=200))
def test_the_table_behaves_as_a_dictionary_of_queues(script):
    (_memory, queues), model = table.create(), defaultdict(list)

    for ticket, (key, action, place) in enumerate(script):
        queue, payload = model[key], (ticket, 1, -ticket)
        if action == WITHDRAW:
            present = place < len(queue)
            assert withdraw(queues, key, queue.pop(place)[1][0] if present else -1) == present
        elif queue and (queue[0][0] == MESSAGE) != (action in (MESSAGE, RETURNED)):
            assert exchange(queues, key, action, payload) == (MATCHED, queue.pop(0)[1])
        elif action == POLL:
            assert exchange(queues, key, action, payload)[0] == EMPTY
        else:
            assert exchange(queues, key, action, payload)[0] == QUEUED
            place = 0 if action == RETURNED else len(queue)
            queue.insert(place, (WAITER if action == WAITER else MESSAGE, payload))

    left = sorted(item for queue in model.values() for item in queue)
    assert sorted(close_and_pop(queues) for _ in left) == left
    assert close_and_pop(queues)[0] == POLL
    assert exchange(queues, (0, 200), POLL, (0, 0, 0))[0] == table.ABORTED
