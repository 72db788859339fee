<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="2" failures="1" errors="0" skipped="1" name="kernelgate">
  <testsuite name="kernelgate" tests="2" failures="1" errors="0" skipped="1">
    <testcase classname="BM_Same" name="BM_Same" time="0.001002100">
      <skipped message="inconclusive: new/old 1.002 (0.978–1.007)" type="inconclusive">inconclusive: new/old 1.002 (0.978–1.007)
1.00 ms → 1.00 ms, threshold 5%, unconfirmed (two stored runs)
not judged: rows 7 → 9</skipped>
    </testcase>
    <testcase classname="kernelgate" name="outcome">
      <failure message="The runs differ in processor, cores, allowed cores; --ignore-machine compares them anyway." type="inconclusive">The runs differ in processor, cores, allowed cores; --ignore-machine compares them anyway.</failure>
    </testcase>
    <system-out>inconclusive: The runs differ in processor, cores, allowed cores; --ignore-machine compares them anyway.
processor: Example CPU → Other CPU
cores: 4 → 8
allowed cores: 4 → 2
architecture: x86_64 → aarch64
system: Linux → Darwin
Python: CPython 3.11.7 → CPython 3.12.1
threads of BM_Same: 1 → 4
how they were timed: alone → in pairs
numpy: 2.3.0 → 2.4.0
Ratios, and the old times shown, are corrected for the machine's speed beside each case.
A control workload's time moved by +2%, which intervals allow for.
A note that reading left.
The waiver for '^BM_Slower' expired on 2020-01-31: until the rewrite
The threshold for '^BM_Nothing' matches no case.
The rename for 'BM_Unknown' matches no case.
The removal for 'BM_NeverThere' matches no case.
The selection leaves out 30 baseline case(s).</system-out>
  </testsuite>
</testsuites>
