"""Named queues that pass values from producers to consumers, whichever arrives first.

`table` holds the queues and matches the two sides, and `messages` is what travels through them.
`Rendezvous` is the way in for Python, with `entries` as the bodies of its calls. `compiled` is the
way into the same queues for code that runs without the GIL, such as the executor.
"""

from flowkernels.rendezvous.cancellation import Cancellation
from flowkernels.rendezvous.keys import ParsedKey, create_key, parse_key
from flowkernels.rendezvous.local import Rendezvous
from flowkernels.rendezvous.messages import Message

__all__ = ["Cancellation", "Message", "ParsedKey", "Rendezvous", "create_key", "parse_key"]
