"""What compiled code stands on: raw memory, the pool, streaming stores, threads and structs."""

from flowkernels._native import layouts

layouts.check()
