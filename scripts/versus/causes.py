"""Why a port is left out of the headline, and why one loses. `publish` puts these in the manual."""

LEFT_OUT = {
    "BM_CreateGraph": "TensorFlow infers each node's shapes as it is added, and ours does not",
    "BM_CreateAndDestroySession": "TensorFlow's session creates a device, and ours has none",
    "BM_TensorShape_Assign/4": "Our copy shares the sizes on the heap, where C++ copies them",
}

# By a pattern for the name.
CAUSES = {
    "BM_KernelAndDeviceInit": "Python reads and checks the NodeDef's attributes",
    "BM_TraceString/0": "Ours allocates a Python string, which costs a little more than C++'s",
    r"BM_TensorShape_Assign/\d": (
        "numba counts a reference to the heap sizes through two calls, even where there are none. "
        "C++ tests a tag inline"
    ),
    "BM_Assign": (
        "numba changes the buffer's atomic count twice. C++ sees that both tensors already share it"
    ),
    r"BM_FromProto/\d+": (
        "Both sides make one copy, whose speed depends on where the two buffers lie. "
        "Ours also parses and allocates"
    ),
}
