"""Why a port is left out of the headline, and why one loses. `publish` puts these in the manual."""

LEFT_OUT = {
    "BM_CreateGraph": "TensorFlow infers each node's shapes as it is added, and ours does not",
    "BM_CreateAndDestroySession": "TensorFlow's session creates a device, and ours has none",
    "BM_TensorShape_Assign/4": "Our copy shares the sizes on the heap, where C++ copies them",
}

# By a pattern for the name.
CAUSES = {
    "BM_KernelAndDeviceInit": "Python reads and checks the NodeDef's attributes",
    r"BM_TraceString/1": "Python code formats the shapes",
    r"BM_TraceString/0|BM_\w+InputRange": "A call from Python costs more than the C++'s whole work",
    "BM_FeedInputFetchOutput": "Seven calls from Python",
    "BM_RunGraph": "The call from Python, on a graph too small to make up for it",
    r"BM_TensorShape_Assign/\d": (
        "numba counts a reference to the heap sizes through two calls, even where there are none. "
        "C++ tests a tag inline"
    ),
    "BM_Assign": (
        "numba changes the buffer's atomic count twice. C++ sees that both tensors already share it"
    ),
    r"BM_FromProto\w*/\d+": "Ours also parses",
}
