from collections import defaultdict

from hypothesis import given
from hypothesis import strategies as st

from flowkernels.rendezvous import table
from flowkernels.rendezvous.table import EMPTY, MATCHED, MESSAGE, POLL, QUEUED, WAITER

WITHDRAW = "withdraw"
# Few low words, so that keys share buckets; enough keys to make the table grow.
keys = st.tuples(st.integers(0, 1), st.sampled_from([0, 1, 16, -1])) | st.tuples(
    st.integers(0, 1), st.integers(0, 200)
)
steps = st.tuples(keys, st.sampled_from([MESSAGE, WAITER, POLL, WITHDRAW]), st.integers(0, 3))


@given(st.lists(steps, min_size=100, max_size=200))
def test_the_table_behaves_as_a_dictionary_of_queues(script):
    queues, model = table.create(), defaultdict(list)

    for ticket, (key, action, place) in enumerate(script):
        queue, payload = model[key], (ticket, 1, -ticket)
        if action == WITHDRAW:
            present = place < len(queue)
            assert table.withdraw(queues, key, queue.pop(place)[1][0] if present else -1) == present
        elif queue and (queue[0][0] == MESSAGE) != (action == MESSAGE):
            assert table.exchange(queues, key, action, payload) == (MATCHED, queue.pop(0)[1])
        elif action == POLL:
            assert table.exchange(queues, key, action, payload)[0] == EMPTY
        else:
            assert table.exchange(queues, key, action, payload)[0] == QUEUED
            queue.append((action, payload))

    left = sorted(item for queue in model.values() for item in queue)
    assert sorted(table.close_and_pop(queues) for _ in left) == left
    assert table.close_and_pop(queues)[0] == POLL
    table.destroy(queues)
