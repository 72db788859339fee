"""Named queues that pass values from producers to consumers, whichever arrives first.

`table` holds the queues and matches the two sides. `Rendezvous` puts Python objects through it,
and `compiled` puts buffers through it without the GIL.
"""

from flowkernels.rendezvous.cancellation import Cancellation
from flowkernels.rendezvous.keys import ParsedKey, create_key, parse_key
from flowkernels.rendezvous.local import Message, Rendezvous

__all__ = ["Cancellation", "Message", "ParsedKey", "Rendezvous", "create_key", "parse_key"]
