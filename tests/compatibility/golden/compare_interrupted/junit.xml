<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="2" failures="0" errors="1" skipped="0" name="kernelgate">
  <testsuite name="kernelgate" tests="2" failures="0" errors="1" skipped="0">
    <testcase classname="BM_Same" name="BM_Same" time="0.001002100">
      <system-out>unchanged: new/old 1.002 (0.978–1.007)
1.00 ms → 1.00 ms, threshold 5%, unconfirmed (two stored runs)
not judged: rows 7 → 9</system-out>
    </testcase>
    <testcase classname="kernelgate" name="outcome">
      <error message="The current run is incomplete: it was interrupted." type="error">The current run is incomplete: it was interrupted.</error>
    </testcase>
    <system-out>error: The current run is incomplete: it was interrupted.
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
